package limit

import (
	"container/heap"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// meter is one key's state under one algorithm. The script has a twin of each.
type meter interface {
	// delay returns how long it is until a permit is free.
	delay(o *op, now micros) micros
	// take takes a permit for use at a time, and returns what identifies it.
	take(o *op, now, at micros) (stamp micros)
	refund(o *op, now micros)
	// left returns the permits that remain, and how long it is until there are more.
	left(o *op, now micros) (remaining int64, reset micros)
	// refilledAt returns when the state becomes as good as none.
	refilledAt(*budget) micros
}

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

func (m *memory) apply(_ *store.Trip, ops []op) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock()
	m.find(ops, now)

	admitted := true
	for i, s := range m.found {
		if o := &ops[i]; s != nil && o.action == take {
			o.answered, o.delay = true, s.delay(o, now)
			admitted = admitted && !o.refuses()
		}
	}
	for i, s := range m.found {
		if s == nil {
			continue
		}
		o := &ops[i]
		switch {
		case o.action == refund:
			s.refund(o, now)
			m.reschedule(s)
		case admitted:
			o.stamp = s.take(o, now, now)
		}
		o.remaining, o.reset = s.left(o, now)
		o.answered = true
	}
}

// find looks up or makes the state of each op. One that the table has no room for is nil.
func (m *memory) find(ops []op, now micros) {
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
		s := m.states[stateKey{o.rule.budget, message.String(o.key)}]
		if s == nil && o.action != refund && len(m.states) < m.maxKeys {
			s = &state{meter: &slidingLog{}, key: stateKey{o.rule.budget, string(o.key)}, due: now}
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
