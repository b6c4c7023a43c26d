package proxy

import (
	"errors"
	"slices"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/lock"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// heldLock is the lock that a request holds while it is in flight.
type heldLock struct {
	*policy.Lock
	token        *lock.Token
	stopRenewing func()
}

func (h *heldLock) secret() secret { return message.Bytes(h.token.Secret()) }

func (r *request) takeLock() {
	m := r.plan.lock
	if m.Route == nil || r.isPreflight() || r.inBackground {
		return
	}
	spec, scope := m.Route.Lock, r.scope(m)
	key := spec.Key.AppendKey(nil, scope)
	token := lock.NewToken(spec.Key.AppendPlain(nil, scope), string(key), spec.Lease, cache.PackTags(r.requestTags()))
	r.waited = r.waited || spec.Wait > 0
	switch stopRenewing, err := r.locker.Acquire(&r.trip, token, spec.Wait, spec.OnFailure); {
	case err == nil:
		r.held = &heldLock{spec, token, stopRenewing}
	case errors.Is(err, lock.ErrHeld):
		r.refuse(r.site.routes[m.Route.Index].locked)
		r.noteRefusal("lock", spec.Key.String(), key)
	case spec.OnFailure != policy.Allow:
		r.refuse(errUnchecked)
		r.answer.Fields.AddString("Retry-After", "1")
		r.noteRefusal("lock", spec.Key.String(), key)
	}
}

// workGoesOn reports whether the upstream may still be working on the request after its answer.
func (r *request) workGoesOn() bool {
	if !r.heard {
		return r.sent
	}
	return r.held.HoldOn.Contains(r.answer.Status)
}

func (r *request) releaseLock() {
	if r.held != nil {
		r.held.stopRenewing()
		_ = r.locker.Release(&r.trip, r.held.token) // it is free either way, or will be
		r.held = nil
	}
}

// keepLock leaves the lock to the work that goes on, unless the callback has ended it already.
func (r *request) keepLock(attached []byte) {
	r.held.stopRenewing()
	if err := r.holdLock(&r.trip, r.held.token, attached); !errors.Is(err, lock.ErrNotOwner) && r.held.Poll != nil {
		r.startPoll()
	}
	r.held = nil
}

// holdLock gives a lock a new lease past its request. The cache is told the
// lease's end, so the lock's tags are invalidated then even if no replica is left to do it.
func (p *Proxy) holdLock(trip *store.Trip, token *lock.Token, attached []byte) error {
	p.locker.Attach(trip, token, attached)
	err := p.locker.Renew(trip, token)
	if !errors.Is(err, lock.ErrNotOwner) {
		p.cache.InvalidateAgain(trip, lockTags(token, attached), token.Holder(), token.Lease)
	}
	return err
}

// renewLock renews a lock that outlived its request.
func (p *Proxy) renewLock(trip *store.Trip, token *lock.Token) error {
	attached, err := p.locker.Owns(trip, token)
	if err != nil {
		return err
	}
	return p.holdLock(trip, token, attached)
}

// endLock ends a lock that outlived its request.
func (p *Proxy) endLock(trip *store.Trip, token *lock.Token) error {
	attached, err := p.locker.Owns(trip, token)
	if errors.Is(err, lock.ErrNotOwner) {
		return err
	}
	// In this order, whoever takes the lock next finds the cache fresh.
	p.cache.InvalidateAgain(trip, lockTags(token, attached), token.Holder(), 0)
	return p.locker.Release(trip, token)
}

func lockTags(token *lock.Token, attached []byte) []cache.Tag {
	return cache.UnpackTags(slices.Concat(token.Tags, attached))
}
