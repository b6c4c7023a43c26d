package limit

import (
	"bytes"
	"slices"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/heartbeat"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

const (
	// leaseTime is how long a concurrent permit outlives a replica that dies with it.
	leaseTime  = 10 * time.Second
	renewEvery = 3 * time.Second
	// checkEvery is how often a request looks whether its permits need renewing early.
	checkEvery = 500 * time.Millisecond
)

// Leases is a request's concurrent permits, which renew themselves until they are released.
// A nil Leases holds none.
type Leases struct {
	limiter  *Limiter
	renewals heartbeat.Heartbeat[*Leases]

	mu   sync.Mutex
	held Permits
	// renewAt is when the next renewal is due, and catchUps the store's count at the last one.
	renewAt  time.Time
	catchUps uint64
}

// keepLeases moves the concurrent permits of an admitted stage into the request's leases, which may outlive it.
func (l *Limiter) keepLeases(p *Permits) {
	ops := p.current()
	for i := range ops {
		o := &ops[i]
		if o.stamp == 0 || o.rule.Concurrent == 0 {
			continue
		}
		if p.Leases == nil {
			p.Leases = &Leases{limiter: l, renewAt: l.clock.Now().Add(renewEvery), catchUps: l.catchUps()}
			if l.redis != nil { // In memory a permit has no lease.
				p.Leases.renewals.Start(l.clock, checkEvery, p.Leases)
			}
		}
		lease := o.then(renew)
		lease.key, o.stamp = bytes.Clone(o.key), 0
		p.Leases.mu.Lock()
		p.Leases.held.ops = append(p.Leases.held.ops, lease)
		p.Leases.mu.Unlock()
	}
}

func (l *Limiter) catchUps() uint64 {
	if redis, shared := l.storage.(*redisStorage); shared {
		return redis.store.CatchUps()
	}
	return 0
}

// Beat renews the permits when that is due. It also renews after Redis has caught up, since that may have removed these permits along with others of their owner.
func (l *Leases) Beat() (again bool) {
	l.mu.Lock()
	due := !l.limiter.clock.Now().Before(l.renewAt) || l.catchUps != l.limiter.catchUps()
	l.mu.Unlock()
	return !due || l.renew()
}

// renew leaves the renewal due if it fails, so that it is tried again at the next check.
func (l *Leases) renew() (again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.renewAt, l.catchUps = l.limiter.clock.Now(), l.limiter.catchUps()
	l.limiter.run(&store.Batch{Background: true}, l.held.ops)
	if !slices.ContainsFunc(l.held.ops, func(o op) bool { return !o.answered }) {
		l.renewAt = l.renewAt.Add(renewEvery)
	}
	return true
}

// Release gives the permits back. Calling it again does nothing.
func (l *Leases) Release(batch *store.Batch) {
	if l == nil {
		return
	}
	l.renewals.Stop()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.limiter.giveBack(batch, &l.held, l.held.ops, everyOp)
	l.held.Reset()
}
