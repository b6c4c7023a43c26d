package limit

import (
	"iter"
	"slices"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Permits is what one request needs from its limits, and then what it holds. Its zero value is empty.
//
// They are decided in stages: first those of the limits that count every request, then any more of them after
// [Permits.NextStage], and after [Permits.AddMisses] those that count only cache misses.
type Permits struct {
	// Leases has the concurrent permits that were granted, if any.
	Leases *Leases

	ops []op
	// stage is where the ops of the current stage begin.
	stage  int
	misses []op

	returns []op
	lookup  refusalLookup
}

// Reset empties the permits for another request.
func (p *Permits) Reset() { p.ops, p.misses, p.stage, p.Leases = p.ops[:0], p.misses[:0], 0, nil }

func (p *Permits) current() []op { return p.ops[p.stage:] }

// Add asks for cost permits from a rule's budget for key, which must not change until Reset.
func (p *Permits) Add(rule *Rule, key []byte, cost int64) {
	added := op{action: take, rule: rule, key: key, cost: min(max(cost, 1), maxCost+1)}
	if rule.Concurrent > 0 {
		added.cost = 1
	}
	if rule.DryRun {
		added.action = try
	}
	list, from := &p.ops, p.stage
	if rule.OnlyMisses {
		list, from = &p.misses, 0
	}
	// Two matching routes may name one budget. It is charged once, and a dry run has no say in a real charge.
	for i := from; i < len(*list); i++ {
		if o := &(*list)[i]; o.sharesState(&added) {
			switch o.action {
			case added.action:
				o.cost = max(o.cost, added.cost)
			case try:
				o.cost = added.cost
			default: // The real limit's cost stands.
			}
			if rule.outranks(o.rule) {
				o.action, o.rule = added.action, rule
			}
			return
		}
	}
	*list = append(*list, added)
}

// NextStage begins a further stage of limits that count every request.
func (p *Permits) NextStage() { p.stage = len(p.ops) }

// MayWait reports whether a limit of the current stage may hold the request.
func (p *Permits) MayWait() bool {
	return slices.ContainsFunc(p.current(), func(o op) bool { return o.rule.Wait > 0 })
}

// AddMisses begins the last stage, and reports whether it has anything to decide.
func (p *Permits) AddMisses() bool {
	p.stage, p.ops, p.misses = len(p.ops), append(p.ops, p.misses...), p.misses[:0]
	return len(p.current()) > 0
}

// Decision is what one limit, at its tier, has made of one of a request's keys.
type Decision struct {
	Rule   *Rule
	Key    []byte
	Cost   int64
	Period time.Duration
	// Refused is also set for a dry run that would refuse.
	Refused, Delayed bool
}

// Decisions yields those of the stages that the request has reached.
func (p *Permits) Decisions() iter.Seq[Decision] {
	return func(yield func(Decision) bool) {
		for i := range p.ops {
			o := &p.ops[i]
			if o.answered && !yield(Decision{o.rule, o.key, o.cost, o.rule.budget.period.duration(), o.lacksPermit(), o.delay > 0 && !o.lacksPermit()}) {
				return
			}
		}
	}
}

// Refund gives back the permits that an answer with this status does not use up.
func (l *Limiter) Refund(batch *store.Batch, p *Permits, status int) {
	l.giveBackLate(batch, p, p.ops, func(o *op) bool { return o.rule.Refund.Contains(status) })
}

// Cancel gives back every permit of a request that will not be served.
func (l *Limiter) Cancel(batch *store.Batch, p *Permits) {
	p.Leases.Release(batch)
	l.giveBack(batch, p, p.ops, everyOp)
}

// CancelStage gives back the permits of the current stage.
func (l *Limiter) CancelStage(batch *store.Batch, p *Permits) {
	l.giveBackLate(batch, p, p.current(), everyOp)
}

// giveBackLate is for permits that were held long enough to have caused refusals, which must not be repeated.
func (l *Limiter) giveBackLate(batch *store.Batch, p *Permits, ops []op, chosen func(*op) bool) {
	if l.giveBack(batch, p, ops, chosen) {
		l.refusals.forget()
	}
}

func everyOp(*op) bool { return true }

// giveBack returns the permits that some of the ops hold, and reports whether any went back to a storage.
func (l *Limiter) giveBack(batch *store.Batch, p *Permits, ops []op, chosen func(*op) bool) bool {
	p.returns = p.returns[:0]
	for i := range ops {
		if o := &ops[i]; o.stamp != 0 && chosen(o) {
			if o.lease == nil || !o.returnToAllowance() {
				p.returns = append(p.returns, o.then(refund))
			}
			o.stamp = 0
		}
	}
	if len(p.returns) == 0 {
		return false
	}
	l.run(batch, p.returns)
	for i := range p.returns {
		back := &p.returns[i]
		l.observe(back, -1)
		back.inform(ops)
		if back.rule.announces {
			l.queues.Freed(batch, back.queueName())
		}
	}
	return true
}

// inform passes on what is left after a change to the ops on the same state, so that the client is told.
func (o *op) inform(ops []op) {
	for i := range ops {
		if other := &ops[i]; o.answered && other.sharesState(o) {
			other.remaining, other.reset = o.remaining, max(o.reset, o.delay)
		}
	}
}
