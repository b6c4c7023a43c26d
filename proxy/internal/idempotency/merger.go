package idempotency

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

const (
	// ledgerSteps is how finely a ledger divides a ttl. Bytes stay counted for up to one step after they have expired.
	ledgerSteps = 16
	// auditEvery is how often a route with ample room has Redis count it. In between, a replica adds what it writes.
	auditEvery = 50 * time.Millisecond
	// Scopes get ledgers only once their route has this part of its ceiling. Until then none can crowd out another.
	scopesCountedFrom = 8
	// A scope's ledger counts in units of this part of the ceiling.
	scopeUnits = 4096
	// maxWrites keeps one call to about a millisecond of Redis's time.
	maxWrites = 128
)

// auditTimes has, for each group, when a route's bytes were last counted, in Unix nanoseconds.
type auditTimes [store.MaxGroups]atomic.Int64

// write is an attempt's record on its way to Redis: first the pending one, and then the one that replaces it.
type write struct {
	attempt    *Attempt
	storage    *redisStorage
	group      store.Group
	key, value store.Text
	sent       bool
}

// Join implements store.Query.
func (w *write) Join(pipeline *store.Pipeline) { w.storage.merger.In(pipeline).add(w) }

func (w *write) reserves() bool { return w.attempt.record.state == pending }

// merger makes one script call of a pipeline's writes of one kind, route and group.
type merger struct {
	storage *redisStorage
	calls   []scriptCall
}

type scriptCall struct {
	writes  []*write
	args    []any
	share   *store.Share
	command *store.Command
}

func (m *merger) add(w *write) {
	for i := range m.calls {
		c := &m.calls[i]
		if first := c.writes[0]; first.attempt.rule == w.attempt.rule && first.group == w.group && first.reserves() == w.reserves() && len(c.writes) < maxWrites {
			c.writes = append(c.writes, w)
			return
		}
	}
	m.calls = slices.Grow(m.calls, 1)[:len(m.calls)+1] // An earlier call's slices are used again.
	c := &m.calls[len(m.calls)-1]
	c.writes = append(c.writes, w)
}

func (m *merger) Send(pipeline *store.Pipeline) {
	for i := range m.calls {
		pipeline.Add(m.storage.commandFor(&m.calls[i]))
	}
}

func (m *merger) Receive() {
	for i := range m.calls {
		c := &m.calls[i]
		for _, w := range c.writes {
			w.sent = true
		}
		if first := c.writes[0]; first.reserves() {
			c.readReservations()
		} else {
			m.storage.store.Track(first.group, c.command)
			c.noteStored()
		}
		clear(c.writes)
		clear(c.args)
		*c = scriptCall{writes: c.writes[:0], args: c.args[:0]}
	}
	m.calls = m.calls[:0]
}

// commandFor makes a call's command. lua/batch.lua has its layout.
func (r *redisStorage) commandFor(c *scriptCall) *store.Command {
	first, now := c.writes[0], r.clock.Now()
	rule := first.attempt.rule
	c.share = r.store.Share("idempotency "+rule.name, first.group)
	c.args = append(c.args, r.keyOf("records", first.group, hashOf(message.Bytes(rule.name))))
	for _, w := range c.writes {
		c.args = append(c.args, &w.key)
	}
	if first.reserves() {
		c.command = c.reserveCommand(rule, now)
	} else {
		c.command = c.finishCommand(rule, now)
	}
	return c.command
}

func (c *scriptCall) reserveCommand(rule *Rule, now time.Time) *store.Command {
	// Below half of the ceiling, neither the route nor any of its scopes can be full.
	ceiling := c.share.Ceiling()
	tight := c.share.Size() >= ceiling/2
	if rule.dividesRoom() && tight {
		for _, w := range c.writes {
			c.args = append(c.args, w.scopeLedger())
		}
	}
	keys := len(c.args)
	c.args = append(c.args, len(c.writes), now.UnixMilli(), rule.pendingLife().Milliseconds(), "")
	if audited := &rule.audits[c.writes[0].group]; tight || now.UnixNano()-audited.Load() >= int64(auditEvery) {
		audited.Store(now.UnixNano())
		c.args[len(c.args)-1] = ceiling
	}
	c.addValues()
	return reserveScript.Call(keys, c.args...)
}

func (c *scriptCall) finishCommand(rule *Rule, at time.Time) *store.Command {
	first, ceiling := c.writes[0], c.share.Ceiling()
	final := &first.attempt.record
	var charges []int64
	if rule.dividesRoom() && c.share.Size() >= ceiling/scopesCountedFrom {
		for i, w := range c.writes {
			if bytes := roundAtRandom(recordOverhead+w.attempt.record.answerSize, max(ceiling/scopeUnits, 1)); bytes > 0 {
				c.args, charges = append(c.args, w.scopeLedger()), append(charges, int64(i+1), bytes)
			}
		}
	}
	if final.isApart() {
		c.args = append(c.args, first.storage.keyOf("answer", first.group, first.attempt.id))
	}
	keys, now, ttl := len(c.args), at.UnixMilli(), rule.TTL.Milliseconds()
	step := max(ttl/ledgerSteps, 1)
	c.args = append(c.args, len(c.writes), now, ttl, ceiling, (now+ttl)/step*step+step, recordOverhead-headSize, len(charges)/2, c.mayKeepExpiry(rule, at))
	c.addValues()
	for _, n := range charges {
		c.args = append(c.args, n)
	}
	if final.isApart() { // A buffer this large is never reused, so the command may keep it.
		c.args = append(c.args, final.answer)
	}
	return finishScript.Call(keys, c.args...).RetryUntilSent(store.Record, "finish "+string(final.owner[:]))
}

// mayKeepExpiry reports whether the reservations will all last for the ttl from now, and for at most a hundredth more.
// Leaving their expiry as it is saves Redis a tenth of its work.
func (c *scriptCall) mayKeepExpiry(rule *Rule, now time.Time) bool {
	spare := rule.pendingLife() - rule.TTL
	return spare <= rule.TTL/100 && !slices.ContainsFunc(c.writes, func(w *write) bool {
		return now.Sub(w.attempt.request.Arrived) >= lease || w.attempt.record.isApart()
	})
}

func (c *scriptCall) addValues() {
	for _, w := range c.writes {
		c.args = append(c.args, &w.value)
	}
}

// roundAtRandom rounds bytes up or down to whole units, so that the mean of many results is exact. Most small records
// then cost their scope's ledger no call, and a scope that is large enough to matter is still counted closely.
func roundAtRandom(bytes, unit int64) int64 { return (bytes + rand.Int64N(unit)) / unit * unit }

func (w *write) scopeLedger() string {
	return w.storage.keyOf("records", w.group, hashOf(message.Bytes(w.attempt.rule.name), w.attempt.request.Scope))
}

func (c *scriptCall) noteStored() {
	bytes, _ := c.command.Int64()
	c.share.Note(c.share.Size()+bytes, c.writes[0].attempt.rule.TTL)
}

func (c *scriptCall) readReservations() {
	replies, err := c.command.Slice()
	if errors.Is(err, store.ErrUnavailable) { // It was never sent.
		return
	}
	outcome := errUncertain
	if len(replies)%2 == 1 {
		outcome = nil
	}
	for _, w := range c.writes {
		w.attempt.err = outcome
	}
	if outcome != nil {
		return
	}
	if used, _ := replies[0].(int64); used >= 0 {
		c.share.Note(used, c.writes[0].attempt.rule.TTL)
	}
	for pair := range slices.Chunk(replies[1:], 2) {
		index, _ := pair[0].(int64)
		a := c.writes[index-1].attempt
		if text, isRecord := pair[1].(string); !isRecord {
			a.err = errFull
		} else if a.found = decodeRecord(message.Bytes(text)); a.found == nil { // Whatever it is, it may stand for a request.
			a.found = &record{state: unknown, request: a.record.request}
		}
	}
}
