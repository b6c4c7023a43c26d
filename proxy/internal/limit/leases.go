package limit

import (
	"bytes"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/beat"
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
	limiter      *Limiter
	stopRenewing func()

	mu   sync.Mutex
	held Claim
}

// keepLeases takes the concurrent permits out of a claim that was admitted, as they may outlive it.
func (l *Limiter) keepLeases(c *Claim) (leases *Leases) {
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
		leases.stopRenewing = beat.Every(renewEvery, leases.renew)
	}
	return leases
}

func (l *Leases) renew() (again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limiter.run(new(store.Trip), l.held.ops)
	return true
}

// Release gives the permits back. Calling it again does nothing.
func (l *Leases) Release(trip *store.Trip) {
	if l == nil {
		return
	}
	l.stopRenewing()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limiter.giveBack(trip, &l.held, anyRule)
	l.held.Reset()
}
