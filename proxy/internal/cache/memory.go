package cache

import (
	"maps"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// tagWeight is about what a tag takes in memory.
const tagWeight = 128

// memory is the storage of a replica on its own. It has only tags, as its entries are the local ones.
type memory struct {
	clock func() time.Time
	// versions may drop a tag at any time, which only invalidates it.
	versions *otter.Cache[Tag, timedVersion]

	mu sync.Mutex
	// ends has an entry for each tag and holder of a lock, until its time has come.
	ends  map[Tag]map[string]time.Time
	swept time.Time
}

type timedVersion struct {
	version version
	until   time.Time
}

func newMemory(size int64, clock func() time.Time) *memory {
	return &memory{
		clock: clock,
		ends:  map[Tag]map[string]time.Time{},
		versions: otter.Must(&otter.Options[Tag, timedVersion]{
			MaximumSize: int(max(size/tagWeight, 64)),
			ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[Tag, timedVersion]) time.Duration {
				return max(e.Value.until.Sub(clock()), time.Nanosecond)
			}),
		}),
	}
}

func (*memory) everything(Tag) Tag { return Tag{} }

func (m *memory) readVersions(_ *store.Trip, tags []versioned) {
	for i := range tags {
		current, _ := m.versions.GetIfPresent(tags[i].tag)
		tags[i].version, tags[i].known = current.version, true
	}
}

func (m *memory) makeVersions(_ *store.Trip, tags []versioned, ttl time.Duration) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock()
	for i := range tags {
		until := now.Add(ttl)
		for _, end := range m.ends[tags[i].tag] {
			if end.After(now) && end.Before(until) {
				until = end
			}
		}
		current, _ := m.versions.Compute(tags[i].tag, func(current timedVersion, found bool) (timedVersion, otter.ComputeOp) {
			switch {
			case !found:
				return timedVersion{newVersion(), until}, otter.WriteOp
			case current.until.Before(until):
				return timedVersion{current.version, until}, otter.WriteOp
			}
			return current, otter.CancelOp
		})
		tags[i].version = current.version
	}
	return true
}

func (m *memory) invalidate(_ *store.Trip, tag Tag) { m.versions.Invalidate(tag) }

// sweepEvery is how often, at most, schedules that have passed are cleared away.
const sweepEvery = 10 * time.Second

func (m *memory) schedule(_ *store.Trip, tag Tag, holder string, after time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.clock()
	if m.ends[tag] == nil {
		m.ends[tag] = map[string]time.Time{}
	}
	m.ends[tag][holder] = now.Add(after)
	m.versions.Invalidate(tag)

	passed := func(_ Tag, ends map[string]time.Time) bool {
		maps.DeleteFunc(ends, func(_ string, end time.Time) bool { return !end.After(now) })
		return len(ends) == 0
	}
	if passed(tag, m.ends[tag]) {
		delete(m.ends, tag)
	}
	if now.Sub(m.swept) >= sweepEvery {
		m.swept = now
		maps.DeleteFunc(m.ends, passed)
	}
}

func (*memory) get(*store.Trip, key) *entry                       { return nil }
func (*memory) put(*store.Trip, []stored, *flightID)              {}
func (*memory) claim(_ *store.Trip, _ flightID, me string) string { return me }
func (*memory) claimant(*store.Trip, flightID) string             { return "" }
func (*memory) keepClaiming(flightID, string) func()              { return func() {} }
