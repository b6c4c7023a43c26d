package limit

import (
	"container/heap"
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
}

type stateKey struct {
	budget *budget
	key    string
}

type state struct {
	meter
	key stateKey
	// due is no later than when the state has refilled. It is brought up to date only when it comes.
	due   micros
	index int
}

// keepRefilled spares a client that comes back the making of a new state, while there is room.
const keepRefilled = micros(time.Minute / time.Microsecond)

func newMemory(maxKeys int, clock func() micros) *memory {
	return &memory{maxKeys: maxKeys, clock: clock, states: map[stateKey]*state{}}
}

func (m *memory) apply(_ *store.Trip, ops []op) { m.decide(ops, false) }
func (*memory) mend(*store.Trip, []op)          {}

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
		if o.action >= refund {
			s.refund(o, now)
			m.reschedule(s)
		}
		o.conclude(s.look(o, now))
		if o.action == take {
			admitted, start = admitted && !o.refuses(), max(start, now+o.delay)
		}
	}
	for i, s := range m.found {
		if o := &ops[i]; s != nil && admitted && o.action != refund && o.action != reset && !o.lacksPermit() {
			at := now + o.delay
			if o.action == take && o.rule.wait > 0 {
				at = start
			}
			o.stamp = s.take(o, now, at)
			o.conclude(o.outcome)
		}
	}
}

// find looks up or makes the state of each op. One that the table has no room for is nil.
func (m *memory) find(ops []op, local bool, now micros) {
	// Dropping a few more than are made keeps up with any traffic.
	for range len(ops) + 1 {
		m.dropOne(now - keepRefilled)
	}
	for len(m.states)+len(ops) > m.maxKeys && m.dropOne(now) {
		continue
	}
	m.found = m.found[:0]
	for i := range ops {
		o := &ops[i]
		if o.local != local {
			m.found = append(m.found, nil)
			continue
		}
		s := m.states[stateKey{o.rule.budget, message.String(o.key)}]
		if s == nil && o.action != refund && len(m.states) < m.maxKeys {
			s = &state{meter: newMeter(o.rule.budget.algorithm), key: stateKey{o.rule.budget, string(o.key)}, due: now}
			m.states[s.key] = s
			heap.Push(&m.byDue, s)
		}
		m.found = append(m.found, s)
	}
}

// dropOne drops or reschedules the state that is due first, if it is due by then.
func (m *memory) dropOne(by micros) bool {
	if len(m.byDue) == 0 || m.byDue[0].due > by {
		return false
	}
	if s := m.byDue[0]; s.refilledAt(s.key.budget) > by {
		m.reschedule(s)
	} else {
		heap.Pop(&m.byDue)
		delete(m.states, s.key)
	}
	return true
}

func (m *memory) reschedule(s *state) {
	s.due = s.refilledAt(s.key.budget)
	heap.Fix(&m.byDue, s.index)
}

// dueHeap implements heap.Interface, earliest first.
type dueHeap []*state

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *dueHeap) Push(x any) {
	s := x.(*state)
	s.index = len(*h)
	*h = append(*h, s)
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return s
}
