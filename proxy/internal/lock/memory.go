package lock

import (
	"crypto/subtle"
	"maps"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// sweepEvery is how often, at most, leases that ran out are cleared away.
const sweepEvery = 10 * time.Second

// memory keeps leases in this process.
type memory struct {
	maxLocks int
	clock    func() time.Time

	mu     sync.Mutex
	leases map[[idSize]byte]*lease
	swept  time.Time
}

type lease struct {
	owner    *Token
	end      time.Time
	attached []byte
}

func newMemory(maxLocks int, clock func() time.Time) *memory {
	return &memory{maxLocks: maxLocks, clock: clock, leases: map[[idSize]byte]*lease{}}
}

func (m *memory) acquire(_ *store.Trip, token *Token) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock()
	if now.Sub(m.swept) >= sweepEvery {
		m.swept = now
		maps.DeleteFunc(m.leases, func(_ [idSize]byte, l *lease) bool { return !now.Before(l.end) })
	}
	switch current, known := m.leases[token.id]; {
	case known && now.Before(current.end):
		return ErrHeld
	case !known && len(m.leases) >= m.maxLocks:
		return ErrUnavailable
	}
	m.leases[token.id] = &lease{owner: token, end: now.Add(token.Lease)}
	return nil
}

// isHeld reports whether anyone holds the token's lock.
func (m *memory) isHeld(token *Token) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.leases[token.id]
	return l != nil && m.clock().Before(l.end)
}

func (m *memory) renew(_ *store.Trip, token *Token) error {
	return m.asOwner(token, func(l *lease) { l.end = m.clock().Add(token.Lease) })
}

func (m *memory) owns(_ *store.Trip, token *Token) (tags []byte, err error) {
	err = m.asOwner(token, func(l *lease) { tags = l.attached })
	return tags, err
}

func (m *memory) attach(_ *store.Trip, token *Token, tags []byte) {
	_ = m.asOwner(token, func(l *lease) { l.attached = tags }) // a lock that has ended needs none
}

func (m *memory) release(_ *store.Trip, token *Token) error {
	return m.asOwner(token, func(*lease) { delete(m.leases, token.id) })
}

func (m *memory) asOwner(token *Token, do func(*lease)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.leases[token.id]
	if l == nil || !m.clock().Before(l.end) || subtle.ConstantTimeCompare([]byte(l.owner.text), []byte(token.text)) == 0 {
		return ErrNotOwner
	}
	do(l)
	return nil
}
