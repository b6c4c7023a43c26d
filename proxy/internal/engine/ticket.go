package engine

import (
	"net/http"
	"runtime/debug"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/idempotency"
	"github.com/sluice-proxy/sluice/proxy/internal/lock"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Ticket is one request's passage through the engine. It and its answer are valid until Done.
type Ticket struct {
	plan plan
	progress

	// The rest keeps its memory from request to request.
	batch  store.Batch
	lookup cache.Lookup
	// spareAttempt is made for the ticket's first request with an idempotency key.
	spareAttempt *idempotency.Attempt
	// own is an answer that Sluice makes: a refusal, a hit or a replay.
	own message.Response
}

// progress is the part of a ticket that starts out empty.
type progress struct {
	engine *Engine

	attempt                   *idempotency.Attempt
	usesCache, missesAhead    bool
	servedOnError             bool
	lockPeek                  lock.Peek
	lock                      *heldLock
	stream                    *heldStream
	tap                       *answerTap
	requestAhead, answerAhead *readAhead

	// sent is whether the upstream may have acted on the request, and heard whether its answer began.
	sent, heard bool
	answer      *message.Response
	problem     *message.Problem // if the answer is one
	report      Report
	settled     bool
}

// A phase may take something for the request, hold it for a while, or answer it.
type phase func(*Ticket)

// admission lists what follows the plan, in order. The first phase that has an answer is the last.
var admission = []phase{
	(*Ticket).checkLimits,
	(*Ticket).requireToken,
	(*Ticket).awaitBody,
	(*Ticket).checkIdempotency,
	(*Ticket).checkMissLimitsAhead,
	(*Ticket).takeLock,
	(*Ticket).serveFromCache,
	(*Ticket).checkMissLimits,
}

// refreshing is admission for an entry that is fetched anew in the background.
var refreshing = []phase{
	(*Ticket).skipIfFresh,
	(*Ticket).checkMissLimits,
}

// Admit applies the policy to a request, which may mean holding it. The ticket either has an answer, or
// lets the request be forwarded. Done must be called in both cases.
func (s *Site) Admit(request Request) *Ticket {
	t := s.Plan(request, s.engine.Clock.Now())
	t.Admit()
	return t
}

// Refresh is Admit for a copy of a request that was served stale. Only the limits that count misses apply.
func (s *Site) Refresh(request Request) *Ticket {
	t := s.Plan(request, s.engine.Clock.Now())
	t.run(refreshing)
	return t
}

// Plan is the first half of [Site.Admit]. It takes nothing and asks no store, so it may run ahead of the request's turn.
func (s *Site) Plan(request Request, arrived time.Time) (t *Ticket) {
	t = s.engine.tickets.Get().(*Ticket)
	t.engine = s.engine
	t.batch.Reset()
	defer t.Recover()
	if problem := t.plan.build(s, request, arrived); problem != nil {
		t.refuse(problem)
	}
	return t
}

// Admit is the second half of [Site.Admit].
func (t *Ticket) Admit() {
	if t.plan.site.Redirect {
		t.run(redirecting)
	} else {
		t.run(admission)
	}
}

func (t *Ticket) run(phases []phase) {
	defer t.Recover()
	for i := 0; t.answer == nil && i < len(phases); i++ {
		if phases[i](t); t.plan.waited && t.plan.Client.Left() {
			t.abandon()
		}
	}
	if t.answer != nil {
		t.settle()
	}
}

// Answer returns what the client should get. It is nil while the request has yet to be forwarded.
func (t *Ticket) Answer() *message.Response { return t.answer }

func (t *Ticket) refuse(problem *message.Problem) { t.answerWith(problem, Refused) }

// refuseForNow is for a cause that may pass at any moment.
func (t *Ticket) refuseForNow(problem *message.Problem) {
	t.refuse(problem)
	t.answer.Fields.AddString("Retry-After", "1")
}

func (t *Ticket) abandon() { t.answerWith(message.ErrClientLeft, Abandoned) }

func (t *Ticket) answerWith(problem *message.Problem, outcome Outcome) {
	problem.Fill(&t.own)
	t.answer, t.problem, t.report.Outcome = &t.own, problem, outcome
}

var errPanic = message.NewProblem(http.StatusInternalServerError, "Sluice failed to handle the request.")

// Recover makes a panic fail only this request, and must be deferred. Done still gives back what it holds.
func (t *Ticket) Recover() {
	if cause := recover(); cause != nil {
		t.engine.Log.Error("panic in a request", "trace_id", string(t.plan.TraceID), "panic", cause, "stack", string(debug.Stack()))
		t.answerWith(errPanic, Failed)
		t.heard = false // The outcome counts as unknown, so a lock is kept.
	}
}
