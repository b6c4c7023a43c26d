package replay

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/engine"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// request is a logged request as the engine takes it. It is an engine.Recording, and is reused.
type request struct {
	*accesslog.Entry
	site   *site
	ticket *engine.Ticket
	in     message.Request
	out    message.Response
	target []byte
}

var requests = sync.Pool{New: func() any { return new(request) }}

// newRequest gives the host to an entry that has none.
func newRequest(s *site, entry *accesslog.Entry, host string) *request {
	r := requests.Get().(*request)
	r.Entry, r.site = entry, s
	r.in = message.Request{Method: entry.Method, Target: entry.Target, Host: entry.Host, Peer: entry.Peer, Fields: r.in.Fields[:0]}
	if len(entry.Host) == 0 {
		r.in.Host = message.Bytes(host)
	}
	for _, h := range entry.Headers {
		if len(h.Name) > 0 {
			r.in.Fields = append(r.in.Fields, message.Field(h))
		}
	}
	if entry.Own != nil {
		r.restoreOwn(entry.Own)
	}
	return r
}

// restoreOwn adds the fields that Sluice's log has summed up.
func (r *request) restoreOwn(own *accesslog.Own) {
	if own.OtherMethods != "" {
		r.in.Fields.AddString("X-HTTP-Method-Override", own.OtherMethods)
	}
	if own.NoCache {
		r.in.Fields.AddString("Cache-Control", "no-cache")
	}
	// A logged cache key stands for all that was in it. As credentials, it also takes the address out of the new key.
	if own.CacheKey != "" {
		r.target = append(append(append(r.target[:0], r.Target...), '?'), own.CacheKey...)
		r.in.Target = r.target
		r.in.Fields.AddString("Authorization", own.CacheKey)
	}
}

func (r *request) end() {
	r.ticket.Done()
	requests.Put(r)
}

// size is about the bytes that a planned request holds.
func (r *request) size() int {
	const ticket, copiesOfTarget = 4 << 10, 6
	return ticket + r.Weight() + copiesOfTarget*len(r.Target)
}

func (r *request) forEngine() engine.Request {
	return engine.Request{Request: &r.in, Client: engine.NoClient{}, Recording: r}
}

// Texts implements engine.Recording.
func (r *request) Texts(t *policy.Template) []byte {
	if r.Own == nil {
		return nil
	}
	if text, logged := r.Own.Keys[t.String()]; logged {
		return append([]byte{}, text...)
	}
	return nil
}

// Tells implements engine.Recording.
func (r *request) Tells(t *policy.Template) bool { return r.lacks(t) == "" }

// TellsEnd implements engine.Recording.
func (r *request) TellsEnd() bool { return r.Duration >= 0 }

// lacks names what the line would need for the template, if anything. The template may be nil.
func (r *request) lacks(t *policy.Template) string {
	const always = 1<<policy.FromParam | 1<<policy.FromMethod | 1<<policy.FromNumber
	if sources := t.Sources() &^ always; sources == 0 || sources == 1<<policy.FromClientIP && r.Peer.IsValid() {
		return ""
	}
	if r.Own != nil {
		if _, logged := r.Own.Keys[t.String()]; logged {
			return ""
		}
	}
	for v := range t.Variables() {
		if !r.has(v) {
			return t.String()
		}
	}
	return ""
}

func (r *request) has(v policy.Variable) bool {
	switch v.Source {
	case policy.FromParam, policy.FromMethod, policy.FromNumber:
		return true
	case policy.FromClientIP:
		return r.Peer.IsValid()
	case policy.FromHost:
		return len(r.in.Host) > 0
	case policy.FromQuery:
		return r.Format.Query
	case policy.FromHeader:
		return v.Name == "host" && len(r.in.Host) > 0 || r.hasHeader(v.Name)
	case policy.FromCookie:
		return r.hasHeader("cookie")
	case policy.FromBasicUser:
		return r.hasHeader("authorization")
	default:
		return false
	}
}

func (r *request) hasHeader(name string) bool {
	f := r.Format
	return slices.Contains(f.Headers, name) || f.AllHeaders && !slices.Contains(f.Hidden, name)
}

// hidesClient reports whether the peer is a trusted proxy whose report of the client is not in the log.
func (r *request) hidesClient() bool {
	return r.Own == nil && r.site.TrustedProxies.Contains(r.Peer) && !r.hasHeader(strings.ToLower(r.site.ClientIPHeader))
}

// finalCost returns what the log says that the request cost in the end, or else what it was charged.
func (r *request) finalCost(d limit.Decision) int64 {
	sum, known := int64(0), false
	for _, part := range d.Rule.FinalCost {
		n, err := strconv.ParseInt(string(r.Texts(part)), 10, 48)
		sum, known = sum+max(n, 0), known || err == nil
	}
	if !known {
		return d.Cost
	}
	return sum
}

// endMatters reports whether the request holds or changes something until it ends.
func (r *request) endMatters() bool {
	for d := range r.ticket.Decisions() {
		if d.Rule.Concurrent > 0 || d.Rule.Refund != nil || d.Rule.FinalCost != nil {
			return true
		}
	}
	return r.ticket.NeedsAnswer() || r.Own != nil && r.Own.Locations != ""
}

// unanswered reports whether the logged status is not the upstream's, as Sluice turned the request away.
func (r *request) unanswered() bool {
	return r.Own != nil && r.Own.Outcome == string(engine.Refused)
}

// status is what the upstream answers. A log's 304 or 206 stands for the whole answer, which is what a cache would ask for.
func (r *request) status() int {
	switch {
	case r.Status == 0:
		return message.ErrClientLeft.Status
	case r.fate() == engine.Erred:
		return http.StatusServiceUnavailable
	case r.unanswered(), r.Status < http.StatusOK, r.Status == http.StatusNotModified, r.Status == http.StatusPartialContent:
		return http.StatusOK
	}
	return r.Status
}

func (r *request) fate() engine.Fate {
	if r.Own == nil {
		return ""
	}
	return engine.Fate(r.Own.Fate)
}

// answer plays the upstream. The body has its size, which decides whether it is stored, but takes no memory.
func (r *request) answer(ticket *engine.Ticket) {
	if fate := r.fate(); fate == engine.NotSent || fate == engine.Unanswered {
		ticket.Failed(message.NewProblem(r.status(), ""), fate == engine.Unanswered)
		return
	}
	r.out.Reset(r.status())
	if r.out.Body.Length = r.Size; r.Own != nil && r.Own.Unstored {
		r.out.Fields.AddString("Vary", "*")
	}
	if r.Own != nil && r.Own.Locations != "" {
		first, second, _ := strings.Cut(r.Own.Locations, " ")
		r.out.Fields.AddString("Location", first)
		r.out.Fields.AddString("Content-Location", second)
	}
	_ = ticket.Answered(&r.out) // Only a body can fail.
}
