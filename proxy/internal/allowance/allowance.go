// Package allowance lets a replica admit requests without asking Redis, and still stay within a shared limit.
//
// A replica with traffic holds a [Lease] on a few permits for any key that is not hot. It reports what it has spent
// in the background, and each reply renews the lease and names the hot keys. Redis's half of the protocol is
// roster.lua, report.lua and confirm.lua in the limit's script. docs/allowances.md shows why it is safe.
package allowance

import (
	"context"
	"math"
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
)

const (
	// longestPeriod bounds how long the allowance of a replica that has died is kept back.
	longestPeriod = time.Minute
	// MaxHold is the longest that a request is held for other replicas' reports. The script has the same number.
	MaxHold = time.Second
	// leaseTime counts from when the report that renewed the lease was sent. The script has the same number.
	leaseTime = 200 * time.Millisecond
	// SmallestLimit has room for two allowances of one permit in its quarter.
	SmallestLimit = 8
)

// SuitsPeriod reports whether sliding limits with this period can have allowances. A held request must be judged while its permit still counts.
func SuitsPeriod(period time.Duration) bool { return period >= MaxHold && period <= longestPeriod }

// sizeFor divides a quarter of a limit, so that a larger limit has both larger allowances and more of them:
// 12 of 2 permits for 100, and 35 of 7 for 1,000.
func sizeFor(count int64) int64 { return max(int64(math.Sqrt(float64(count))/4), 1) }

// Set is all of a replica's leases.
type Set struct {
	clock   clockwork.Clock
	start   time.Time
	closing context.Context
	close   context.CancelFunc

	// mu keeps a reporter from starting once Close waits for them all.
	mu        sync.Mutex
	reporters sync.WaitGroup
}

// NewSet returns an empty set.
func NewSet(clock clockwork.Clock) *Set {
	s := &Set{clock: clock, start: clock.Now()}
	s.closing, s.close = context.WithCancel(context.Background())
	return s
}

// now is the time since the set was made, which steps of the system's clock do not change.
func (s *Set) now() time.Duration { return s.clock.Since(s.start) }

func (s *Set) closed() bool { return s.closing.Err() != nil }

func (s *Set) startReporter(run func()) (started bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if started = !s.closed(); started {
		s.reporters.Go(run)
	}
	return started
}

// Close has each lease report its last permits and give its allowance back, and waits for one attempt at that.
func (s *Set) Close() {
	s.mu.Lock()
	s.close()
	s.mu.Unlock()
	s.reporters.Wait()
}
