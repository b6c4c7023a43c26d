package cache

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// miss is what a request that found no entry holds until its fetch ends. It borrows nothing
// from the request, so another goroutine can end it when the answer is slow.
type miss struct {
	cache *Cache
	rule  *Rule
	// tags have the versions from before the fetch, and last until tagsUntil. There are none if the answer can only be handed to waiters.
	tags      []versioned
	tagsUntil time.Time
	// leading is the fetch that the request makes for others in this process, if any.
	leading *fetch
	// lock is set while the request holds the fetch lock.
	lock *fetchLock
}

// The reasons why tags can get no versions, so that no answer can be stored.
const (
	redisUnavailable = "redis-unavailable"
	noRoom           = "no-room"
)

// beginMiss gives back what an earlier miss of the request holds, and starts a new one.
func (l *Lookup) beginMiss() {
	l.miss.cancel(l.request.Batch)
	l.miss, l.prefetched, l.localCopy = miss{cache: l.cache, rule: l.rule}, prefetched{}, nil
}

// versionTags gives the request's tags versions, so that a write during the fetch invalidates its answer.
// If they can get none, l.unstored says why, and requests in this process can still share a fetch.
func (l *Lookup) versionTags() {
	c, batch := l.cache, l.request.Batch
	if allKnown(l.tags) {
		life := l.tagLife()
		made := c.storage.makeVersions(batch, l.tags, life)
		l.miss.tags, l.miss.tagsUntil = slices.Clone(l.tags), l.now.Add(life)
		if l.claim != nil && (!made || l.claim.id.stamp != stampOf(l.tags)) {
			l.dropClaim()
		}
		if made {
			l.unstored, l.result, l.stamp = "", l.rule.misses, stampOf(l.tags)
			if l.entry != nil && l.entry.Stamp != l.stamp {
				l.entry = nil
			}
			return
		}
		l.miss.end(batch)
	}
	l.unstored, l.result, l.stamp = redisUnavailable, l.rule.bypasses, c.writes.stamp(l.tags)
	if allKnown(l.tags) {
		l.unstored = noRoom
	}
	l.slot, l.varyMarker, l.entry = l.key, nil, nil
}

// maxTagLife bounds how long a tag that several misses shared stays, on a route whose answers are not being stored.
const maxTagLife = 10 * time.Minute

// tagLife is how long a miss makes its tags last: through the fetch, and the lifetime that it is likely
// to bring. An entry that needs more extends them, which costs Redis as much as making them did.
func (l *Lookup) tagLife() time.Duration {
	var longest time.Duration
	for _, lifetime := range l.rule.TTL {
		longest = max(longest, lifetime)
	}
	return l.request.Patience + max(min(longest, maxTagLife), time.Duration(l.rule.route.lastKeptFor.Load()))
}

// held reports whether the miss has anything to give back.
func (m *miss) held() bool { return m.tags != nil || m.leading != nil || m.lock != nil }

// end stores the entries, where an empty one deletes, and gives back all that the miss holds.
// It does nothing on a second call.
func (m *miss) end(batch *store.Batch, puts ...stored) {
	defer m.releaseFetch(batch, puts, releaseLock) // Deferred, so that a panic cannot leave the lock being renewed.
	if tags := m.tags; tags != nil {
		m.tags = nil
		m.store(batch, tags, puts)
	}
}

// cancel ends a miss that gave up before it had an answer. One of its waiters, on any replica, makes a new fetch.
func (m *miss) cancel(batch *store.Batch) {
	m.releaseFetch(batch, nil, abandonLock)
	m.end(batch)
}

// maxJitter spreads out the expiry of keys in Redis. Answers with one Expires would otherwise all go in one instant.
const maxJitter = time.Minute

func (m *miss) store(batch *store.Batch, tags []versioned, puts []stored) {
	c, owner := m.cache, m.rule.route
	var keepFor, jitter time.Duration
	for _, s := range puts {
		if keepFor = s.entry.KeepFor; keepFor > 0 {
			c.keepLocally(owner, s.key, s.entry)
		} else {
			owner.entries.Invalidate(s.key)
		}
	}
	m.wakeWaiters(puts, false) // Those in this process need not wait for Redis.
	if m.rule.TTL == nil {
		jitter = rand.N(maxJitter)
	} else {
		owner.lastKeptFor.Store(int64(keepFor))
	}

	// For a small entry that fits, all of this is one round trip.
	finishes := make([]func() bool, len(puts))
	for i, s := range puts {
		finishes[i] = c.storage.put(batch, owner, s, jitter)
	}
	if keepFor > 0 {
		m.lock.releaseWith(batch, puts)
		m.keepTags(batch, tags, keepFor, jitter)
	}
	batch.Wait()

	action := releaseLock
	for _, finish := range finishes {
		if !finish() {
			action = unshareLock
		}
	}
	m.unlockFetch(batch, action)
	c.storage.discardVersions(batch, tags)
}

// keepTags makes the tags last as long as the entry. Afterwards only those that it had to make anew count as
// made by the miss. They have no entry.
func (m *miss) keepTags(batch *store.Batch, tags []versioned, keepFor, jitter time.Duration) {
	for i := range tags {
		tags[i].made = false
	}
	if m.cache.clock.Now().Add(keepFor).After(m.tagsUntil) {
		m.cache.storage.makeVersions(batch, tags, keepFor+jitter)
	}
}

// releaseFetch lets the waiters go on, here and on other replicas. Those here are handed the entries.
func (m *miss) releaseFetch(batch *store.Batch, entries []stored, action lockAction) {
	// Waiters here are woken last. If one of them leads a new fetch, it must not find this one's lock still held.
	defer m.wakeWaiters(entries, action == abandonLock)
	if m.lock != nil {
		m.unlockFetch(batch, action)
		batch.Wait()
	}
}

func (m *miss) wakeWaiters(entries []stored, cancelled bool) {
	if f := m.leading; f != nil {
		m.leading, f.stored, f.cancelled = nil, entries, cancelled
		m.cache.fetches.end(f)
	}
}

// unlockFetch only adds to the batch.
func (m *miss) unlockFetch(batch *store.Batch, action lockAction) {
	lock := m.lock
	m.lock = nil
	lock.unlock(batch, action)
}
