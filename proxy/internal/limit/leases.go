package limit

import (
	"bytes"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

const (
	// leaseTime is how long a concurrent permit outlives a replica that dies with it.
	leaseTime  = 10 * time.Second
	renewEvery = 3 * time.Second
)

// Leases is a request's concurrent permits, which renew themselves until they are released.
// A nil Leases holds none.
type Leases struct {
	limiter *Limiter

	mu    sync.Mutex
	held  Claim
	timer *time.Timer // nil once renewal has stopped
}

// Keep takes the concurrent permits out of a claim that was admitted. They may outlive the claim.
func (l *Limiter) Keep(c *Claim) (leases *Leases) {
	for i := range c.ops {
		if o := &c.ops[i]; o.stamp != 0 && o.rule.Concurrent > 0 {
			if leases == nil {
				leases = &Leases{limiter: l}
			}
			lease := o.then(renew)
			lease.key, o.stamp = bytes.Clone(o.key), 0
			leases.held.ops = append(leases.held.ops, lease)
		}
	}
	if leases != nil {
		leases.mu.Lock()
		defer leases.mu.Unlock()
		leases.timer = time.AfterFunc(renewEvery, leases.renew)
	}
	return leases
}

func (l *Leases) renew() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		return
	}
	l.limiter.run(new(store.Trip), l.held.ops)
	l.timer.Reset(renewEvery)
}

func (l *Leases) stop() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
		l.timer = nil
	}
}

// returnTo undoes Keep.
func (l *Leases) returnTo(c *Claim) {
	if l != nil {
		l.stop()
		for _, lease := range l.held.ops {
			c.find(lease.rule, lease.key).stamp = lease.stamp
		}
	}
}

// Release gives the permits back. Calling it again does nothing.
func (l *Leases) Release(trip *store.Trip) {
	if l != nil {
		l.stop()
		l.limiter.giveBack(trip, &l.held, func(*Rule) bool { return true })
	}
}
