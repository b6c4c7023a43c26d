package engine

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/budget"
	"github.com/sluice-proxy/sluice/proxy/internal/jsonpath"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/params"
)

var (
	errKeyBodyTooLarge = message.NewProblem(http.StatusRequestEntityTooLarge, "The request's body is larger than max_key_body allows.")
	errCompressed      = message.NewProblem(http.StatusUnsupportedMediaType, "This route does not take a compressed body.")
	errBodiesFull      = message.NewProblem(http.StatusServiceUnavailable, "Sluice holds as many large bodies as it has room for.")
)

// bodyValues is what a plan keeps of a request's body, so that the body itself need not be kept.
type bodyValues struct {
	json jsonpath.Values
	form []formValue // by the name's place in policy.Server.FormNames
	sum  [sha256.Size]byte
}

type formValue struct {
	texts    policy.Texts
	misspelt bool
}

// isQuery reports whether the request only reads, and asks its question in its body.
func (p *plan) isQuery() bool { return p.readOnly || p.Is("QUERY") }

// planBody reads the values of a body that is at hand. One that is still to come is left to [Ticket.awaitBody].
func (p *plan) planBody() *message.Problem {
	// An idempotency key is reserved only once the body is here, if that is not large, so that a broken upload leaves it unused.
	if !p.sources.Overlaps(policy.OfBody) && (p.cache == nil || !p.isQuery()) && p.record.Match == nil {
		return nil
	}
	switch body := &p.Body; {
	case max(body.Length, int64(len(body.Bytes))) > p.site.MaxKeyBody:
		return p.unlessOptional(errKeyBodyTooLarge)
	case p.enforced.Overlaps(policy.OfBody) && isCompressed(p.Fields):
		return errCompressed
	case body.Rest != nil:
		p.bodyToCome = true
	default:
		p.readBodyValues(body.Bytes)
	}
	return nil
}

// unlessOptional drops the problem if no key or cost needs the body. The cache, a record and a dry run can do without.
func (p *plan) unlessOptional(problem *message.Problem) *message.Problem {
	if p.enforced.Overlaps(policy.OfBody) {
		return problem
	}
	return nil
}

func isCompressed(fields message.Fields) bool {
	return slices.ContainsFunc(fields, func(f message.Field) bool {
		return f.ReadsAs("content-encoding") && len(f.Value) > 0 && !message.EqualFold(f.Value, "identity")
	})
}

func (p *plan) readBodyValues(body []byte) {
	values := &p.bodyValues
	p.hasBodyValues = true
	if p.sources.Has(policy.FromJSON) {
		values.json.ReadRequest(p.site.jsonPaths, body)
	}
	if names := p.site.FormNames; p.sources.Has(policy.FromForm) {
		values.form = slices.Grow(values.form[:0], len(names))[:len(names)]
		for i, name := range names {
			values.form[i].misspelt = params.Form(&values.form[i].texts, p.Fields, body, name)
		}
	}
	if p.cache != nil && p.isQuery() {
		values.sum = sha256.Sum256(body)
		p.digest = values.sum[:]
	}
}

func (v *bodyValues) reset() {
	v.json.Reset()
	for i := range v.form {
		v.form[i].texts.Reset()
	}
}

// awaitBody reads a body that was not at hand, and decides the limits that need it. The others have let the request pass.
func (t *Ticket) awaitBody() {
	p := &t.plan
	if !p.bodyToCome {
		return
	}
	p.bodyToCome, p.waited = false, true
	problem := t.readBody()
	if problem == nil {
		p.permits.NextStage()
		problem = p.makeKeysFor(func(l *policy.Limit) bool { return l.Sources.Overlaps(policy.OfBody) })
	}
	switch problem {
	case nil:
		t.checkLaterStage()
	case errBodiesFull:
		t.engine.Limiter.Cancel(&t.batch, &p.permits)
		t.refuseForNow(problem)
	default:
		t.refuse(problem)
	}
}

func (t *Ticket) readBody() *message.Problem {
	p, clock := &t.plan, t.engine.Clock
	p.InviteBody()
	// The bytes at hand become part of the stream again, which max_body bounds.
	p.forwarding.MaxBody += int64(len(p.Body.Bytes))
	// The whole body has one deadline, or a client could hold its room for ever by sending a byte now and then.
	defer clock.AfterFunc(p.forwarding.Timeouts.Idle, p.Body.Rest.Interrupt).Stop()
	ahead := t.newReadAhead(p.enforced.Overlaps(policy.OfBody))
	t.requestAhead = ahead
	err := ahead.readUpTo(&p.Body, min(p.site.MaxKeyBody, p.forwarding.MaxBody))
	switch size := int64(len(ahead.buffered)); {
	case size > p.forwarding.MaxBody:
		return message.ErrBodyTooLarge
	case size > p.site.MaxKeyBody:
		return p.unlessOptional(errKeyBodyTooLarge)
	case errors.Is(err, errNoRoomForBody):
		t.engine.bodiesFull.Raise()
		return p.unlessOptional(errBodiesFull)
	case !errors.Is(err, io.EOF):
		return bodyProblem(err)
	}
	p.readBodyValues(ahead.buffered)
	if len(ahead.buffered) <= budget.SmallBody && len(ahead.Trailers()) == 0 {
		p.Body = message.BodyOf(ahead.buffered)
	}
	return nil
}

func bodyProblem(err error) *message.Problem {
	problem, _ := errors.AsType[*message.Problem](err)
	return cmp.Or(problem, message.ErrBodyBroken)
}
