package cache

import (
	"cmp"
	"encoding/hex"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Request is a request as the cache sees it.
type Request struct {
	*message.Request
	Upstream, StrippedPrefix string
	Scheme                   []byte
	// Client is the client's address, as far as trusted proxies tell.
	Client netip.Addr
	// Bypass is why the cache must take no part, if the caller knows a reason.
	Bypass string
	// Query is whether the request is a QUERY, or a POST that changes nothing. Digest is
	// then the hash of its body, or nil if that is too large.
	Query  bool
	Digest []byte
	// Claims is the value of shared_by, or nil if the request has none.
	Claims []byte
	// Tags starts with the path's tag.
	Tags    []Tag
	Arrived time.Time
	// Patience is how long to wait for another request's fetch.
	Patience time.Duration
	// GatherTime is how long after its head an answer may end and still be stored.
	GatherTime time.Duration
	// Background is whether the request only fetches anew what was served stale.
	Background bool
	// Presence ends the request's waits when its client leaves.
	Presence message.Presence
	// Arena and Batch are the request's own.
	Arena *message.Arena
	Batch *store.Batch
}

// fetchesBody reports whether the request's method brings an answer that may be stored.
func (r *Request) fetchesBody() bool { return r.Query || r.Is(http.MethodGet) }

// Lookup is one request's use of the cache. The calls are Ask and Serve, after a miss
// Rewrite and Fill, then Finish, and last of all Close. After Close it can be reused.
type Lookup struct {
	lookupState
	keyer keyer
	tags  []versioned
	// led is the last fetch that the request led. It is atomic so that any goroutine may call Awaited.
	led atomic.Pointer[fetch]
}

type lookupState struct {
	cache   *Cache
	rule    *Rule
	request Request
	now     time.Time

	// key is the primary key. slot is the key of the request's variant once a vary marker has been found, and until then the same.
	key, slot key
	// filled is the key that Fill has chosen for the answer, which may be the first to name a variant.
	filled key
	// varyMarker and entry are what was found under them. The entry may have expired.
	varyMarker, entry *entry
	// bypass is why the cache takes no part, if it does not.
	bypass string
	// refreshing is whether the client has asked for the entry to be replaced.
	refreshing bool
	// rewritten is whether Rewrite has replaced the client's If-None-Match and If-Modified-Since with the cache's.
	rewritten bool
	// stamp is that of the entries which the request may use.
	stamp version
	// unstored is why an answer can only be handed to the requests that wait for it, if that is so.
	unstored string
	// refusal is why Fill has not stored the answer.
	refusal string
	miss    miss
	// claim is set from when the request asks for the fetch lock until it acts on the reply.
	claim      *claim
	prefetched prefetched
	// localCopy is the entry that Ask has found under the primary key, which spares a hit a second look.
	localCopy *entry
	// handed is what another request's fetch has stored.
	handed []stored
	// gathering and pinned are the bodies that the request keeps in memory.
	gathering *gathering
	pinned    *pin
	// result is where Finish counts the request. It is nil if the request was refused before Serve, or left during it.
	result prometheus.Counter
}

// Ask starts a lookup, and adds its queries to the request's batch. A request that has been held
// up calls it again at any point before Rewrite, and then Serve, to see the writes made meanwhile.
func (c *Cache) Ask(l *Lookup, rule *Rule, request Request) {
	if l.cache != nil { // It has asked before. Only what it must give back is kept.
		l.lookupState = lookupState{miss: l.miss, pinned: l.pinned}
	}
	if request.Claims != nil {
		rule = rule.byClaims
	}
	l.cache, l.rule, l.request, l.now, l.tags = c, rule, request, request.Arrived, l.tags[:0]
	switch {
	case !request.fetchesBody() && !request.Is(http.MethodHead):
		l.bypass = "method"
	case request.Bypass != "":
		l.bypass = request.Bypass
	case request.Digest == nil && (len(request.Body.Bytes) > 0 || request.Body.Rest != nil):
		l.bypass = "request-body"
	case request.Fields.Has("If-Match") || request.Fields.Has("If-Unmodified-Since"),
		request.Query && (request.Fields.Has("If-None-Match") || request.Fields.Has("If-Modified-Since")):
		l.bypass = "precondition" // only the origin may judge these
	default:
		l.key = l.keyer.primary(rule, &l.request)
		l.tags = append(l.tags, versioned{tag: c.storage.everything(request.Tags[0]), route: rule.route})
		for _, tag := range request.Tags {
			l.tags = append(l.tags, versioned{tag: tag, route: rule.route})
		}
		if rule.ClientRefresh {
			l.tags = append(l.tags, versioned{tag: Tag(l.key), route: rule.route})
			l.refreshing = request.fetchesBody() && request.Fields.Lists("Cache-Control", "no-cache")
		}
		c.storage.readVersions(request.Batch, l.tags)
		if c.memory == nil && !l.refreshing {
			l.lookAhead()
		}
	}
}

// Key describes the request's key, or says why the cache takes no part.
func (l *Lookup) Key() (key string, fields []string, bypass string) {
	return hex.EncodeToString(l.key[:]), l.keyer.names(), l.bypass
}

// EntryKey describes the key of the request's variant, as far as that is known.
func (l *Lookup) EntryKey() string {
	k := cmp.Or(l.filled, l.slot, l.key)
	return hex.EncodeToString(k[:])
}

// Bypassed reports whether the cache takes no part in the request.
func (l *Lookup) Bypassed() bool { return l.bypass != "" }

// Unstorable reports whether Fill has refused the answer for a reason other than its status.
func (l *Lookup) Unstorable() bool {
	return l.refusal != "" && l.refusal != "status" && l.refusal != stillArriving
}

// Result is what a lookup found.
type Result uint8

// The results.
const (
	// Miss means that the request must be forwarded.
	Miss Result = iota
	// Hit means that there is an answer, or that a background request has nothing to do.
	Hit
	// Stale is a hit that should be fetched anew in the background.
	Stale
	// Left means that the client left while the request waited. There is no answer, and nothing to forward.
	Left
)

// Serve looks for an answer, which may mean waiting for another request's fetch. The batch must have been sent.
func (l *Lookup) Serve(answer *message.Response, now time.Time) Result {
	l.now, l.slot, l.result = now, l.key, l.rule.misses
	if l.bypass != "" {
		return l.bypassCache()
	}
	if allKnown(l.tags) {
		l.stamp = stampOf(l.tags)
		l.find()
	}
	switch {
	case l.entry.freshAt(now) && l.request.Background:
		return Hit
	case l.entry.freshAt(now):
		l.result = l.rule.hits
		l.answerFromEntry(answer, "sluice; hit")
		return Hit
	case l.mayServeWhileRevalidating(l.entry):
		l.result = l.rule.stale
		l.answerFromEntry(answer, "sluice; hit")
		// The background fetch is a whole GET, which a signature for anything else would not fit.
		if l.cache.fetches.has(l.fetchID()) || !l.fetchesWhole() && isSigned(l.request.Request) {
			return Hit
		}
		return Stale
	}
	defer l.pinEntry() // An expired entry stays in memory for as long as its request may need it.
	if f := l.miss.leading; f != nil && f.id == l.fetchID() {
		return Miss // The request has asked again and nothing has changed, so it keeps its fetch and its waiters.
	}
	l.beginMiss()
	l.claimAhead()
	l.versionTags()
	if l.unstored != "" && (l.request.Background || !l.fetchesWhole() || l.refreshing) {
		l.bypass = l.unstored
		return l.bypassCache()
	}
	return l.serveMiss(answer)
}

// Awaited reports whether other requests in this process are waiting for this one's fetch right now.
// Any goroutine may call it.
func (l *Lookup) Awaited() bool { return l.led.Load().awaited() }

// Finish counts the request, and ends its fetch unless Fill has taken care of that. If the client has left,
// one of the waiters makes a new fetch. Otherwise they all go on in parallel. A second call does nothing.
func (l *Lookup) Finish() {
	if l.result != nil && !l.request.Background {
		l.result.Inc()
	}
	l.result = nil
	switch {
	case !l.miss.held():
	case l.request.Presence.Left():
		l.miss.cancel(l.request.Batch)
	default:
		l.miss.end(l.request.Batch)
	}
}

// GiveUp leaves the fetch to one of the waiters, for a request that will not reach the upstream.
func (l *Lookup) GiveUp() {
	if l.miss.held() {
		l.miss.cancel(l.request.Batch)
	}
}

// Close gives back all that the lookup holds, and calls Finish if nobody has. It must come after the answer has been
// sent, and before the upstream's answer is closed. It blocks while a body that others wait for is still arriving.
// A second call does nothing.
func (l *Lookup) Close() {
	defer l.reset()
	l.Finish()
}

func (l *Lookup) reset() {
	if l.gathering != nil {
		l.gathering.close()
	}
	l.pinned.addUsers(-1)
	if l.lookupState = (lookupState{}); l.led.Load() != nil {
		l.led.Store(nil)
	}
}

// pinEntry counts the request as a user of the entry that it has found.
func (l *Lookup) pinEntry() {
	if l.entry != nil && l.entry.pin != l.pinned {
		l.pinned.addUsers(-1)
		l.pinned = l.entry.pin
		l.pinned.addUsers(1)
	}
}

// bypassCache is Serve's result when the cache takes no part. A background request then has nothing to do.
func (l *Lookup) bypassCache() Result {
	if l.entry, l.result = nil, l.rule.bypasses; l.request.Background {
		return Hit
	}
	return Miss
}

// versionsChanged reads the tags' versions again, in place, and reports whether any may differ.
func (l *Lookup) versionsChanged(tags []versioned) bool {
	before := stampOf(tags)
	for i := range tags {
		tags[i].version, tags[i].known = 0, false
	}
	l.cache.storage.readVersions(l.request.Batch, tags)
	l.request.Batch.Wait()
	return before == 0 || stampOf(tags) != before
}

// fetchesWhole reports whether forwarding the request can bring an answer to store.
func (l *Lookup) fetchesWhole() bool {
	return l.request.fetchesBody() && !l.request.Fields.Has("Range")
}

// waitResult is why a wait ended.
type waitResult uint8

const (
	happened waitResult = iota
	timedOut
	clientLeft
)

// wait blocks until event is closed, the timeout passes or the client leaves. A nil event makes it a sleep.
// It must run on the request's goroutine. The client is watched only if the request really has to block.
func (l *Lookup) wait(event <-chan struct{}, timeout time.Duration) waitResult {
	if isClosed(event) {
		return happened
	}
	timer := l.cache.clock.NewTimer(timeout)
	defer timer.Stop()
	select {
	case <-event:
		return happened
	case <-timer.Chan():
		return timedOut
	case <-l.request.Presence.Gone():
		return clientLeft
	}
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
