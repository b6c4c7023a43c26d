package limit

import (
	"hash/maphash"
	"strings"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// memory keeps states in this process.
type memory struct {
	maxKeys int
	clock   func() micros

	mu     sync.Mutex
	states map[stateKey]*state
	byDue  dueHeap
	found  []*state // for the ops being applied
	// used is what all budgets take, and shares what each does.
	used   footprint
	shares map[*budget]*footprint
	seed   maphash.Seed
}

// footprint is what states take. Those that keys share count for nothing: there are only so many.
type footprint struct{ keys, logEntries int }

const (
	// pools is how many budgets the new keys of a full limit share.
	pools = 1024
	// maxOverflowKeys bounds the keys that Redis had no room for, so that a flood
	// that has filled Redis takes only some tens of megabytes in each replica.
	maxOverflowKeys = 200_000
	// entriesPerKey sets the room for sliding logs, which is never less than that for maxOverflowKeys.
	entriesPerKey = 32
)

type stateKey struct {
	budget *budget
	key    string
	// pool is set, in place of key, for a state that keys share. It counts from 1.
	pool int
}

type state struct {
	meter
	key stateKey
	// share is the budget's footprint, and nil for a pool. logEntries is this state's part of it.
	share      *footprint
	logEntries int
	// index is its place in the heap.
	index int
}

// keepRefilled spares a client that comes back the making of a new state, while there is room.
const keepRefilled = micros(time.Minute / time.Microsecond)

func newMemory(maxKeys int, clock func() micros) *memory {
	return &memory{maxKeys: maxKeys, clock: clock, states: map[stateKey]*state{}, shares: map[*budget]*footprint{}, seed: maphash.MakeSeed()}
}

func (m *memory) apply(_ *store.Batch, ops []op) { m.decide(ops, false) }
func (*memory) complete(*store.Batch, []op)      {}

// decide carries out the ops that are local, or those that are not.
func (m *memory) decide(ops []op, local bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock()
	m.find(ops, local, now)

	// A request starts when all its permits are free. Limits that wait are charged for that time.
	admitted, start := true, now
	for i, s := range m.found {
		if s == nil {
			continue
		}
		o := &ops[i]
		if o.action == reset {
			s.meter = newMeter(o.rule.budget.algorithm)
		}
		if o.action == charge {
			o.cramped = m.isCramped(s.share, local)
			s.charge(o, now)
			m.noteGrowth(s)
		}
		returned := o.action >= refund && o.action != charge && s.refund(o, now)
		if o.action >= refund {
			m.byDue.move(s, s.refilledAt(s.key.budget))
		}
		found := s.look(o, now)
		if returned && o.action == unreserve {
			found.stamp = 1
		}
		o.conclude(found)
		if o.action == take {
			admitted, start = admitted && !o.refuses(), max(start, now+o.delay)
		}
	}
	for i, s := range m.found {
		if o := &ops[i]; s != nil && admitted && (o.action < refund || o.action == renew) && !o.lacksPermit() {
			at := now + o.delay
			if o.action == take && o.rule.wait > 0 {
				at = start
			}
			o.cramped = m.isCramped(s.share, local)
			o.stamp = s.take(o, now, at)
			m.noteGrowth(s)
			o.conclude(o.outcome)
		}
	}
}

// find looks up or makes the state of each op. It is nil for an op that is not for this table, or has nothing to act on.
func (m *memory) find(ops []op, local bool, now micros) {
	// Dropping a few more than are made keeps up with any traffic.
	for range len(ops) + 1 {
		m.dropOne(now - keepRefilled)
	}
	// All dropping comes first, as it could otherwise take a state that was just found.
	for i := range ops {
		for !m.hasRoom(&ops[i], len(ops)-1) && m.dropOne(now) {
			continue
		}
	}
	m.found = m.found[:0]
	for i := range ops {
		var s *state
		if ops[i].local == local {
			s = m.stateOf(&ops[i], now)
		}
		m.found = append(m.found, s)
	}
}

func (m *memory) stateOf(o *op, now micros) *state {
	key := stateKey{budget: o.rule.budget, key: message.String(o.key)}
	if s := m.states[key]; s != nil && !o.pooled {
		return s
	}
	takes := o.action == take || o.action == try || o.action == charge
	if takes && !m.hasRoom(o, 0) {
		o.pooled = true
		key.budget.fullMemory.note()
	}
	if o.pooled {
		key = stateKey{budget: key.budget, pool: 1 + int(maphash.Bytes(m.seed, o.key)%pools)}
	}
	if s := m.states[key]; s != nil || o.action == refund || o.action == unreserve {
		return s
	}
	s := &state{meter: newMeter(key.budget.algorithm), key: stateKey{key.budget, strings.Clone(key.key), key.pool}}
	if !o.pooled {
		if s.share = m.shares[key.budget]; s.share == nil {
			s.share = new(footprint)
			m.shares[key.budget] = s.share
		}
		s.share.keys, m.used.keys = s.share.keys+1, m.used.keys+1
	}
	m.states[s.key] = s
	m.byDue.add(s, now)
	return s
}

// hasRoom reports whether the op's budget would have fewer keys than are still free, after some more have come.
func (m *memory) hasRoom(o *op, more int) bool {
	free := m.maxKeys - m.used.keys - more
	if o.delay == noRoom {
		free -= max(m.maxKeys-maxOverflowKeys, 0)
	}
	if m.used.keys+more < free { // spares most requests the lookup
		return true
	}
	share := m.shares[o.rule.budget]
	return free > 0 && (share == nil || share.keys+more < free)
}

// isCramped reports whether a budget's logs have as much memory as is still free for logs.
func (m *memory) isCramped(share *footprint, standsIn bool) bool {
	keys := max(m.maxKeys, maxOverflowKeys)
	if standsIn {
		keys = maxOverflowKeys
	}
	return share != nil && share.logEntries >= keys*entriesPerKey-m.used.logEntries
}

func (m *memory) noteGrowth(s *state) {
	if log, isLog := s.meter.(*slidingLog); isLog && s.share != nil {
		grown := log.size() - s.logEntries
		s.logEntries, s.share.logEntries, m.used.logEntries = log.size(), s.share.logEntries+grown, m.used.logEntries+grown
	}
}

// dropOne drops or reschedules the state that is due first, if it is due by then.
func (m *memory) dropOne(by micros) bool {
	s := m.byDue.dueBy(by)
	if s == nil {
		return false
	}
	if refilled := s.refilledAt(s.key.budget); refilled > by {
		m.byDue.move(s, refilled)
	} else {
		m.byDue.removeFirst()
		delete(m.states, s.key)
		if s.share != nil {
			s.share.keys, s.share.logEntries = s.share.keys-1, s.share.logEntries-s.logEntries
			m.used.keys, m.used.logEntries = m.used.keys-1, m.used.logEntries-s.logEntries
		}
	}
	return true
}
