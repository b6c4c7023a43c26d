package idempotency

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// memory keeps records in this process. A route may grow only while it has
// less than is still free, and a scope while it has less than its route may still take.
type memory struct {
	size  int64
	clock clockwork.Clock
	used  atomic.Int64

	mu      sync.Mutex
	records map[id]*kept
	// usage has the bytes of each route, under an empty scope, and of each of its scopes.
	usage map[usageKey]int64
}

type usageKey struct{ route, scope string }

type kept struct {
	record
	usageKey
	// aliveUntil is the end of a pending record's lease, and expires the end of the record.
	aliveUntil, expires time.Time
	timer               clockwork.Timer
}

func newMemory(size int64, clock clockwork.Clock) *memory {
	return &memory{size: size, clock: clock, records: map[id]*kept{}, usage: map[usageKey]int64{}}
}

func (m *memory) has(id id) bool {
	if m.used.Load() == 0 {
		return false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.findLocked(id) != nil
}

// findLocked returns a record as it is now, and drops one whose time is up.
func (m *memory) findLocked(id id) *record {
	k, now := m.records[id], m.clock.Now()
	if k == nil || !now.Before(k.expires) {
		m.removeLocked(id)
		return nil
	}
	found := k.record
	if found.state == pending && !now.Before(k.aliveUntil) {
		found.state = unknown
	}
	return &found
}

func (m *memory) reserve(_ *store.Batch, a *Attempt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	a.found, a.err = m.findLocked(a.id), nil
	switch left, scope := m.roomLocked(a); {
	case a.found != nil:
	case left <= 0 || a.rule.dividesRoom() && scope >= left:
		a.err = errFull
	default:
		m.putLocked(a, &a.record)
	}
}

// roomLocked returns how much the attempt's route may still take, and how much its scope has.
func (m *memory) roomLocked(a *Attempt) (left, scope int64) {
	route := m.usage[usageKey{route: a.rule.name}]
	return (m.size - m.used.Load() - route) / 2, m.usage[usageKey{a.rule.name, string(a.request.Scope)}]
}

func (m *memory) putLocked(a *Attempt, r *record) {
	m.removeLocked(a.id)
	life, now, id := a.rule.TTL, m.clock.Now(), a.id
	if r.state == pending {
		life = a.rule.pendingLife()
	}
	k := &kept{record: *r, usageKey: usageKey{a.rule.name, string(a.request.Scope)}, aliveUntil: now.Add(lease), expires: now.Add(life)}
	k.timer = m.clock.AfterFunc(life, func() { m.has(id) })
	m.records[id] = k
	m.countLocked(k, 1)
}

func (m *memory) removeLocked(id id) {
	if k := m.records[id]; k != nil {
		k.timer.Stop()
		delete(m.records, id)
		m.countLocked(k, -1)
	}
}

func (m *memory) countLocked(k *kept, sign int64) {
	const timerAndMaps = 200
	bytes := sign * (recordOverhead + timerAndMaps + k.answerSize)
	m.used.Add(bytes)
	for _, key := range [...]usageKey{k.usageKey, {route: k.route}} {
		if m.usage[key] += bytes; m.usage[key] == 0 {
			delete(m.usage, key)
		}
	}
}

func (m *memory) ownsLocked(r reservation) bool {
	k := m.records[r.id]
	return k != nil && k.owner == r.owner && k.state == pending
}

func (m *memory) fetchAnswer(*store.Batch, id) ([]byte, error) { return nil, nil } // Its records come with their answers.

func (m *memory) renew(_ *store.Batch, r reservation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if k, life := m.records[r.id], r.rule.pendingLife(); m.ownsLocked(r) {
		k.aliveUntil, k.expires = m.clock.Now().Add(lease), m.clock.Now().Add(life)
		k.timer.Reset(life)
	}
}

func (m *memory) finish(_ *store.Batch, a *Attempt) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[a.id] != nil && !m.ownsLocked(a.reservation) {
		return
	}
	r := a.record
	if left, _ := m.roomLocked(a); r.answerSize > max(left, largestInline) {
		r.state, r.answer, r.answerSize = notKept, nil, 0
	}
	r.answer = slices.Clone(r.answer) // The attempt reuses its buffer.
	m.putLocked(a, &r)
}

func (m *memory) release(_ *store.Batch, r reservation) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ownsLocked(r) {
		m.removeLocked(r.id)
	}
}

func (m *memory) forget(_ *store.Batch, id id) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch found := m.findLocked(id); {
	case found == nil:
		return ErrNoRecord
	case found.state == pending:
		return ErrInFlight
	}
	m.removeLocked(id)
	return nil
}
