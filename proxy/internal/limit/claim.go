package limit

import (
	"bytes"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Claim is the permits that one request needs. Its zero value is empty.
type Claim struct {
	ops     []op
	returns []op
	asked   asked
}

// Reset empties the claim for another request.
func (c *Claim) Reset() { c.ops = c.ops[:0] }

// Add claims a permit from a rule's budget for key, which must not change until Reset.
func (c *Claim) Add(rule *Rule, key []byte) {
	if c.find(rule, key) == nil { // two matching routes may name one budget
		c.ops = append(c.ops, op{action: take, rule: rule, key: key, count: rule.Rate.Count})
	}
}

func (c *Claim) find(rule *Rule, key []byte) *op {
	for i := range c.ops {
		if o := &c.ops[i]; o.rule.budget == rule.budget && bytes.Equal(o.key, key) {
			return o
		}
	}
	return nil
}

// Verdict is the decision on a claim.
type Verdict struct {
	// RefusedBy is the limit with the longest wait among those that refused, or nil.
	RefusedBy *Rule
	Key       []byte
	// RetryAfter is that limit's wait.
	RetryAfter time.Duration
}

// Ask adds the claim to the trip. It reports false, and adds nothing, if the
// same claim has just been refused.
func (l *Limiter) Ask(trip *store.Trip, c *Claim, now time.Time) bool {
	if len(c.ops) == 0 {
		return true
	}
	if l.refusals.repeat(c, now) {
		return false
	}
	l.storage.apply(trip, c.ops)
	return true
}

// Decide returns the verdict, once the trip has been made.
func (l *Limiter) Decide(c *Claim) (verdict Verdict) {
	for i := range c.ops {
		switch o := &c.ops[i]; {
		case !o.answered:
			o.rule.unchecked.Inc()
		case o.refuses():
			o.rule.refused.Inc()
			if wait := o.delay.duration(); wait > verdict.RetryAfter {
				verdict = Verdict{RefusedBy: o.rule, Key: o.key, RetryAfter: wait}
			}
		case o.stamp != 0:
			o.rule.allowed.Inc()
		}
	}
	if verdict.RefusedBy != nil {
		l.refusals.remember(c, verdict.RetryAfter)
	}
	return verdict
}

// Refund gives back the permits that an answer with this status does not use up.
func (l *Limiter) Refund(trip *store.Trip, c *Claim, status int) {
	c.returns = c.returns[:0]
	for i := range c.ops {
		if o := &c.ops[i]; o.stamp != 0 && o.rule.Refund.Contains(status) {
			c.returns = append(c.returns, op{action: refund, rule: o.rule, key: o.key, count: o.count, outcome: outcome{stamp: o.stamp}})
		}
	}
	if len(c.returns) == 0 {
		return
	}
	l.storage.apply(trip, c.returns)
	trip.Wait()
	l.refusals.forget()
	for i := range c.returns {
		if back := &c.returns[i]; back.answered {
			c.find(back.rule, back.key).outcome = back.outcome
		}
	}
}
