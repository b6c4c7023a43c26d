package engine

import (
	"net/http"
	"slices"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/clientip"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Forwarding says where and how an admitted request is sent.
type Forwarding struct {
	// Route is the one whose upstream gets the request, or nil for the server's.
	Route    *policy.Route
	Target   []byte
	Timeouts *policy.Timeouts
	// MaxBody bounds what is still to be read of the request's body.
	MaxBody int64
	// Upgrade is the protocols that the client asks to switch to, if any.
	Upgrade []byte
}

// Prepare appends the fields of the upstream's request. From here on the request counts as sent.
//
// Sluice's own fields go in after the hop-by-hop ones went out, so a client cannot have them removed.
func (t *Ticket) Prepare(fields *message.Fields) *Forwarding {
	p := &t.plan
	p.InviteBody() // not sooner, so that a request that is refused uploads nothing
	*fields = append(*fields, p.Fields...)
	if p.site.ForwardedHeaders {
		clientip.AddForwarding(fields, p.Request.Request, &p.arena)
	} else {
		clientip.DropForwarding(fields, p.site.ClientIPHeader)
	}
	p.requestEdits.apply(fields)
	p.filterTrailers()
	fields.Add(loopField, p.site.loopMark)
	if t.usesCache {
		t.lookup.Rewrite(fields)
	}
	if p.trailers {
		fields.AddString("TE", "trailers")
	}
	if t.lock != nil {
		fields.Add(TokenField, t.lock.secret())
	}
	t.sent, p.forwarding.Target = true, p.upstreamTarget()
	return &p.forwarding
}

// NeedsAnswer reports whether the upstream's answer must be waited for even if the client has left.
// Cutting the upstream off would not stop its work, and only its answer tells when that has ended.
func (t *Ticket) NeedsAnswer() bool {
	p := &t.plan
	invalidates := len(p.writtenTags) > 0 ||
		p.writes() && slices.ContainsFunc(p.matches, func(m policy.Match) bool { return len(m.Route.Invalidate) > 0 })
	return t.lock != nil || t.attempt != nil || p.permits.Leases != nil || invalidates || p.hasFinalCost || t.usesCache && t.lookup.Awaited()
}

// Answered takes the head of the upstream's answer. The cache may read the body too, and
// an error is that body's: the caller then calls Failed. Otherwise the ticket has its answer.
func (t *Ticket) Answered(answer *message.Response) error {
	if t.lock != nil {
		t.lock.secret().hideIn(answer)
	}
	t.plan.restorePrefix(answer)
	t.addDate(answer) // before the cache stores it
	if t.usesCache {
		if err := t.lookup.Fill(answer); err != nil {
			return err
		}
	}
	t.answer, t.heard, t.report.Outcome = answer, true, Forwarded
	t.settle()
	return nil
}

// Failed takes the reason why no answer came, and whether the upstream may still have got the request.
func (t *Ticket) Failed(problem *message.Problem, sent bool) {
	switch t.sent = sent; {
	case problem == message.ErrClientLeft:
		t.abandon()
	case problem.Status >= http.StatusInternalServerError:
		t.answerWith(problem, Failed)
	default: // The client's body was broken or too large.
		t.refuse(problem)
	}
	t.settle()
}

func (t *Ticket) addDate(answer *message.Response) {
	if !answer.Fields.Has("Date") {
		answer.Fields.Add("Date", message.Date(t.plan.arrived))
	}
}
