package engine

import (
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/idempotency"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

var (
	errNeedKey = message.NewProblem(http.StatusBadRequest, "This route needs an idempotency key.")
	errScope   = message.NewProblem(http.StatusBadRequest,
		"An idempotency key belongs to one caller, and the value that names the caller is missing or repeated in this request.")

	repeatProblems = map[idempotency.Result]*message.Problem{
		idempotency.InFlight: message.NewProblem(http.StatusConflict, "The first request with this idempotency key is still in progress."),
		idempotency.Mismatch: message.NewProblem(http.StatusUnprocessableEntity, "This idempotency key was used for a request with another method, host, target or body."),
		idempotency.Unknown: message.NewProblem(http.StatusConflict,
			"The outcome of the first request with this idempotency key is unknown: it may have been carried out, so it is not sent again."),
		idempotency.NotKept: message.NewProblem(http.StatusConflict,
			"The first request with this idempotency key reached the API, and its answer was too large to keep: over max_size, or over the room that was left."),
		idempotency.Unreadable: message.NewProblem(http.StatusNotAcceptable,
			"The answer for this idempotency key has a Content-Encoding that this request does not accept. Send the first request's Accept-Encoding."),
		idempotency.Full:        message.NewProblem(http.StatusServiceUnavailable, "Sluice has no room for another idempotency key right now."),
		idempotency.Unavailable: message.NewProblem(http.StatusServiceUnavailable, "Sluice cannot check this request's idempotency key right now."),
		idempotency.Broken:      message.ErrBodyBroken,
	}
)

// plannedRecord is the idempotency record that a request needs. Its Match is nil if it needs none.
type plannedRecord struct {
	*policy.Match
	scope, key []byte
}

// chooseIdempotency takes the most specific route that has it, of the first reading that has any.
func (p *plan) chooseIdempotency() {
	for i := range p.matches {
		m := &p.matches[i]
		if settings := m.Route.Idempotency; settings != nil && !m.TagsOnly && p.writes() {
			if settings.Required || slices.ContainsFunc(p.Fields, func(f message.Field) bool { return f.ReadsAs(settings.Header) }) {
				p.record.Match = m
			}
			return
		}
	}
}

func (p *plan) planRecord() (problem *message.Problem) {
	r := &p.record
	if r.Match == nil {
		return nil
	}
	if r.key, problem = idempotency.KeyIn(p.Fields, r.Route.Idempotency.Header); problem != nil {
		return problem
	} else if r.key == nil {
		return errNeedKey
	}
	scopes, problem := p.render(r.Route.Idempotency.Scope, p.scope(r.Match), policy.AsKey, 1)
	if problem != nil || p.renderer.Unfilled != 0 {
		return errScope
	}
	r.scope = scopes[0]
	return nil
}

// askRecord adds the key's reservation to the batch, unless that has been done.
func (t *Ticket) askRecord() {
	if p := &t.plan; p.record.Match != nil && t.attempt == nil {
		if t.spareAttempt == nil {
			t.spareAttempt = new(idempotency.Attempt)
		}
		t.attempt = t.spareAttempt
		t.engine.Records.Ask(t.attempt, &t.batch, p.site.rulesOf(p.record.Match).idempotency, idempotency.Request{
			Request: p.Request.Request, Methods: p.methods, Host: p.host, Scope: p.record.scope, Key: p.record.key, Arrived: p.arrived,
			MaxBody: p.forwarding.MaxBody, Inviter: p, Client: p.Client,
		})
	}
}

func (t *Ticket) checkIdempotency() {
	if t.askRecord(); t.attempt == nil {
		return
	}
	result, waited := t.attempt.Decide(&t.batch, &t.own)
	switch t.plan.waited = t.plan.waited || waited; result {
	case idempotency.First, idempotency.Unchecked:
		return
	case idempotency.Replayed:
		t.answer, t.report.Outcome = &t.own, Replayed
		return
	case idempotency.InFlight, idempotency.Unavailable:
		t.refuseForNow(repeatProblems[result])
	case idempotency.Full: // Room comes back only as records end.
		t.refuse(repeatProblems[result])
		t.answer.Fields.AddString("Retry-After", "60")
	default:
		t.refuse(repeatProblems[result])
	}
	t.noteRefusal("idempotency", result.String(), t.plan.record.scope)
}

// recordsAnswer reports whether the upstream's answer is one to keep for repeats.
func (t *Ticket) recordsAnswer() bool {
	return t.attempt.Holds() && t.heard && !t.plan.record.Route.Idempotency.RetryOn.Contains(t.answer.Status)
}

// settleRecord stores the outcome, or leaves the key unused if the upstream has not acted.
// Events, and an answer that is too large and overlaps its upload, are recorded later, as they end.
func (t *Ticket) settleRecord() {
	a, body := t.attempt, &t.answer.Body
	if !t.recordsAnswer() {
		if a.Holds() && t.sent && !t.heard {
			a.Finish(&t.batch, nil, true)
		} else {
			a.Release(&t.batch)
		}
		return
	}
	a.BeginAnswer(t.answer)
	switch ahead := t.answerAhead; {
	case t.answer.Status == http.StatusSwitchingProtocols:
	case body.Rest == nil:
		a.Finish(&t.batch, body.Bytes, false)
		return
	case ahead != nil && ahead.err != nil:
		a.Finish(&t.batch, ahead.buffered, !errors.Is(ahead.err, io.EOF))
		return
	case isEventStream(t.answer.Fields):
		a.Write(body.Bytes)
		return
	case a.Uploading(): // The rest of the answer may depend on the rest of the request.
		a.Discard()
		return
	}
	a.Discard()
	a.Finish(&t.batch, nil, false)
}
