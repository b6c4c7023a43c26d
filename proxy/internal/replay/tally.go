package replay

import (
	"cmp"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/engine"
)

// tally gathers a report.
type tally struct {
	Report
	limits     map[*policy.Limit]*limitTally
	caches     map[*policy.Route]*Cache
	locks      map[*policy.Route]*Lock
	idempotent map[*policy.Route]bool
	named      []*limitTally
	unrouted   ranking
	asks       []ask // of the last request
	// doubts counts the requests to which each note applies.
	doubts [len(doubtNotes)]int64
}

const (
	hiddenClient = iota
	noAddress
	noHost
	otherServer
	unanswered
	needsToken
	hasIdempotency
	untoldTag
	cutPath
	endedEarly
)

var doubtNotes = [...]string{
	hiddenClient:   "came from a trusted proxy whose forwarding header is not logged, so they count for the proxy's address",
	noHost:         "have no logged host, so routes that name one are not judged; --host gives them one",
	noAddress:      "have no logged address, so allow, deny and exempt are not judged for them",
	otherServer:    "were logged by another server than the one that they are replayed on",
	unanswered:     "were refused when they were logged and pass now; the upstream is taken to answer them with 200",
	needsToken:     "are on routes with require_jwt, which is not judged",
	hasIdempotency: "are on routes with idempotency, which is not judged",
	untoldTag:      "invalidate a tag whose value is not logged, so the caches' hits are upper bounds",
	cutPath:        "have a path that the log has cut short, so they may have met other routes",
	endedEarly:     "are taken to end at once, as too many others were in flight, so locks and concurrent limits may refuse more",
}

func newTally(config *policy.Policy) *tally {
	t := &tally{
		Report: Report{Rejected: map[int]int64{}, Limits: []*Limit{}, Caches: []*Cache{}, Locks: []*Lock{}, Notes: []string{}},
		limits: map[*policy.Limit]*limitTally{}, caches: map[*policy.Route]*Cache{}, locks: map[*policy.Route]*Lock{},
		idempotent: map[*policy.Route]bool{}, unrouted: ranking{},
	}
	byName := map[string]*limitTally{}
	for _, server := range config.Servers {
		for _, route := range server.Routes {
			for _, l := range route.Limits {
				if byName[l.Name] == nil {
					byName[l.Name] = newLimitTally(l)
					t.named, t.Limits = append(t.named, byName[l.Name]), append(t.Limits, &byName[l.Name].Limit)
				}
				if t.limits[l] = byName[l.Name]; l.Concurrent > 0 && l.Wait > 0 {
					t.limits[l].note(waitNote)
				}
			}
			if t.idempotent[route] = route.Idempotency != nil; route.Cache != nil {
				t.caches[route] = &Cache{Server: server.Name, Route: route.Name}
				t.Caches = append(t.Caches, t.caches[route])
			}
			if route.Lock != nil {
				t.locks[route] = &Lock{Server: server.Name, Route: route.Name}
				if t.Locks = append(t.Locks, t.locks[route]); route.Lock.Wait > 0 {
					t.locks[route].note(waitNote)
				}
			}
		}
	}
	return t
}

const (
	waitNote   = "wait is not judged: a request that counts as refused would first have been held, and might have passed"
	noDuration = "the log has no durations"
)

func (j *Judgement) note(text string) {
	if !slices.Contains(j.Notes, text) {
		j.Notes = append(j.Notes, text)
	}
}

func (j *Judgement) skip(reason string) {
	j.Skipped++
	j.Reason = cmp.Or(j.Reason, reason)
}

// skipFor counts a request as skipped if the log lacks one of the templates' values, or an end that is needed.
func (j *Judgement) skipFor(needsEnd bool, r *request, templates ...*policy.Template) {
	if needsEnd && !r.TellsEnd() {
		j.skip(noDuration)
		return
	}
	for _, t := range templates {
		if lacking := r.lacks(t); lacking != "" {
			if j.Skipped++; j.Reason == "" {
				j.Reason = "the log does not have " + lacking
			}
			return
		}
	}
}

func (t *tally) doubt(note int, applies bool) {
	if applies {
		t.doubts[note]++
	}
}

func (t *tally) noteEntry(r *request) {
	if t.Requests++; t.From.IsZero() {
		t.From = r.Arrived.UTC()
	}
	t.To = r.Arrived.UTC()
	t.doubt(hiddenClient, r.hidesClient())
	t.doubt(noAddress, !r.Peer.IsValid())
	t.doubt(otherServer, r.Own != nil && r.Own.Server != r.site.Name)
	t.doubt(cutPath, r.Own != nil && len(r.Target) >= accesslog.LongestOwnText)
	t.doubt(noHost, r.site.namesHosts && len(r.in.Host) == 0)
}

// noteTicket takes a request that has just been admitted or answered. It returns its asks, which last until the next call.
func (t *tally) noteTicket(r *request) []ask {
	ticket, report := r.ticket, r.ticket.Report()
	if report.Outcome == engine.Refused && report.Refusal.Kind == "" {
		t.Rejected[ticket.Answer().Status]++
		return nil
	}
	if ticket.Route() == nil && report.Outcome != engine.Redirected {
		t.unrouted.addPath(r.Method, r.Target)
	}
	t.doubt(unanswered, r.unanswered() && ticket.Answer() == nil)
	t.noteRoutes(r)
	t.asks = t.asks[:0]
	for d := range ticket.Decisions() {
		l := t.limits[d.Rule.Limit]
		l.add(t.Requests, r, d)
		t.asks = append(t.asks, l.ask(r, d))
	}
	if route := ticket.LockRoute(); route != nil {
		t.locks[route].add(r, route.Lock)
	}
	if route := ticket.CacheRoute(); route != nil && report.Outcome != engine.Refused {
		t.caches[route].add(r, route.Cache, report.Outcome == engine.Cached)
	}
	return t.asks
}

// noteRoutes counts what the request's routes have that the log cannot tell.
func (t *tally) noteRoutes(r *request) {
	var token, idempotent, tag bool
	matches, writes := r.ticket.Matches(), !r.in.Safe()
	for i := range matches {
		route := matches[i].Route
		if slices.ContainsFunc(matches[:i], func(m policy.Match) bool { return m.Route == route }) {
			continue
		}
		token, idempotent = token || route.RequireJWT == policy.Yes, idempotent || writes && t.idempotent[route]
		tag = tag || writes && slices.ContainsFunc(route.Invalidate, func(t *policy.Template) bool { return !r.Tells(t) })
		for _, l := range route.Limits {
			t.limits[l].skipFor(l.Concurrent > 0, r, l.Key, l.Cost, l.TierBy())
		}
		if route.Lock != nil {
			t.locks[route].skipFor(true, r, route.Lock.Key)
		}
	}
	t.doubt(needsToken, token)
	t.doubt(hasIdempotency, idempotent)
	t.doubt(untoldTag, tag)
}

func (l *Lock) add(r *request, settings *policy.Lock) {
	refused := r.ticket.Report().Refusal.Kind == "lock"
	if l.Requests++; refused {
		l.Refused++
	}
	switch status := r.status(); {
	case refused && r.ticket.Answer().Status == http.StatusServiceUnavailable:
		l.note("it ran out of room, so some of these got 503; raise redis.size, or memory.limit_keys without Redis")
	case refused:
	case settings.HoldOn.Contains(status):
		l.note("work that went on after its answer is taken to last the whole lease, as a log has no callbacks or polls")
	case r.Own == nil && (status == http.StatusBadGateway || status == http.StatusGatewayTimeout):
		l.note("a 502 or 504 is taken to free the lock; where the upstream gave no answer, it would last its lease")
	}
}

// noteServedOnError counts a hit that has saved no call.
func (t *tally) noteServedOnError(r *request) {
	if route := r.ticket.CacheRoute(); route.Cache.TTL != nil {
		t.caches[route].Hits++
	}
}

func (c *Cache) add(r *request, settings *policy.Cache, hit bool) {
	if settings.TTL == nil {
		c.skip("without ttl the upstream's headers decide what is stored, and the log does not have them")
		return
	}
	if c.Requests++; hit {
		c.Hits, c.Saved = c.Hits+1, c.Saved+1
	}
	if lacking := r.lacksForCache(settings); lacking != "" && !slices.Contains(c.lacking, lacking) {
		c.UpperBound, c.lacking = true, append(c.lacking, lacking)
		c.note("the log does not have " + lacking)
	}
}

// lacksForCache names something that tells the request's entry from others, or invalidates it, and is not in the log.
func (r *request) lacksForCache(c *policy.Cache) string {
	for _, tag := range c.Tags {
		if lacking := r.lacks(tag); lacking != "" {
			return lacking
		}
	}
	switch {
	case r.Own != nil && r.Own.CacheKey != "":
		return ""
	case !r.in.Is(http.MethodGet) && !r.in.Is(http.MethodHead):
		return "the bodies that are in the key"
	case !r.Format.Query:
		return "the queries that are in the key"
	case c.Shared != policy.SharedWithEveryone || c.Vary == nil || slices.ContainsFunc(c.Vary, func(name string) bool { return !r.hasHeader(name) }):
		return "all the headers that are in the key"
	}
	return "the answers' headers, which can forbid storing"
}

// listed is how many keys and paths a report names.
const listed = 5

// skipHostless counts the requests without a host as skipped by all that a route for some hosts has.
func (t *tally) skipHostless(route *policy.Route) {
	skip := func(j *Judgement) {
		j.Skipped, j.Reason = max(j.Skipped, t.doubts[noHost]), cmp.Or(j.Reason, "the log has no hosts, and the route names one")
	}
	for _, l := range route.Limits {
		skip(&t.limits[l].Judgement)
	}
	if route.Cache != nil {
		skip(&t.caches[route].Judgement)
	}
	if route.Lock != nil {
		skip(&t.locks[route].Judgement)
	}
}

func (t *tally) report(config *policy.Policy) *Report {
	for _, server := range config.Servers {
		for _, route := range server.Routes {
			if t.doubts[noHost] > 0 && route.NamesHosts() {
				t.skipHostless(route)
			}
		}
	}
	for _, l := range t.named {
		l.conclude()
		l.Judged = l.Requests > 0 || l.Skipped == 0
	}
	for _, c := range t.Caches {
		c.Judged, c.UpperBound = c.Requests > 0 || c.Skipped == 0, c.UpperBound || t.doubts[untoldTag] > 0
	}
	for _, l := range t.Locks {
		l.Judged = l.Requests > 0 || l.Skipped == 0
	}
	for note, count := range t.doubts {
		if count > 0 {
			t.Notes = append(t.Notes, fmt.Sprint(count, " requests ", doubtNotes[note]))
		}
	}
	t.Unrouted = []Count{}
	for _, text := range mostFirst(t.unrouted, func(n *int64) int64 { return *n }, listed) {
		t.Unrouted = append(t.Unrouted, Count{text, *t.unrouted[text]})
	}
	return &t.Report
}

// mostFirst returns up to n of a map's keys, by their counts and then by name.
func mostFirst[V any](counts map[string]V, count func(V) int64, n int) []string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(count(counts[b]), count(counts[a])), cmp.Compare(a, b))
	})
	return keys[:min(n, len(keys))]
}

// keepMost bounds a map of counts. When it is full, the half with the lowest counts goes.
func keepMost[V any](counts map[string]V, count func(V) int64) {
	const most = 20_000
	if len(counts) >= most {
		for _, key := range mostFirst(counts, count, most)[most/2:] {
			delete(counts, key)
		}
	}
}
