// Package cache is the shared response cache.
//
// Entries live in the process and, with Redis, there too. Each tag has a random
// version, and an entry is good only while all its tags still have the versions
// that they had before it was fetched. Invalidating deletes the tag. That one
// rule covers writes, purges, racing fetches, eviction and a flushed Redis.
package cache

import (
	"slices"
	"time"

	"github.com/maypok86/otter/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// storage is what replicas share. readVersions, invalidate and schedule only add to the trip.
type storage interface {
	// everything returns the tag on all entries, or on Cluster on all that share a slot with this tag.
	everything(near Tag) Tag
	// readVersions fills in the tags' versions.
	readVersions(*store.Trip, []versioned)
	// makeVersions gives the tags versions where they have none, makes them
	// last for ttl, and reports whether all have one.
	makeVersions(trip *store.Trip, tags []versioned, ttl time.Duration) bool
	invalidate(*store.Trip, Tag)
	// schedule invalidates the tag now, and again after a time unless that is zero.
	// Each holder has one schedule for a tag.
	schedule(trip *store.Trip, tag Tag, holder string, after time.Duration)

	get(*store.Trip, key) *entry
	// put stores entries, where an empty one deletes, and then gives up the claim if there is one.
	put(trip *store.Trip, entries []stored, claimed *flightID)

	// claim tries to make a fetch this caller's, and returns whose it is. claimant only looks.
	claim(trip *store.Trip, id flightID, me string) string
	claimant(*store.Trip, flightID) string
	keepClaiming(id flightID, me string) (stop func())
}

// Sizes bounds the cache, in bytes.
type Sizes struct{ Memory, Redis int64 }

// Cache holds all entries. It outlives any one policy.
type Cache struct {
	local   *otter.Cache[key, *entry]
	storage storage
	flights flights
	results *prometheus.CounterVec

	invalidations prometheus.Counter
}

// tagShare is the part of the memory that tags get when there is no Redis.
const tagShare = 4

// New returns a cache that is shared through Redis, or this process's own if redis is nil.
func New(redis *store.Store, sizes Sizes, registry prometheus.Registerer) *Cache {
	with := promauto.With(registry)
	c := &Cache{
		flights: flights{flying: map[flightID]*flight{}},
		results: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_cache_requests_total",
			Help: "Requests on cached routes, by what the cache did.",
		}, []string{"server", "route", "result"}),
		invalidations: with.NewCounter(prometheus.CounterOpts{
			Name: "sluice_cache_invalidations_total",
			Help: "Tags invalidated by writes, locks and purges.",
		}),
	}
	if redis != nil {
		c.storage = newRedisStorage(redis, sizes.Redis)
	} else {
		c.storage = newMemory(sizes.Memory/tagShare, time.Now)
		sizes.Memory -= sizes.Memory / tagShare
	}
	c.local = otter.Must(&otter.Options[key, *entry]{
		MaximumWeight: uint64(sizes.Memory),
		Weigher:       func(_ key, e *entry) uint32 { return e.weight() },
		ExpiryCalculator: otter.ExpiryWritingFunc(func(e otter.Entry[key, *entry]) time.Duration {
			return max(e.Value.timeLeft(time.Now()), time.Nanosecond) // otter reads zero as for ever
		}),
	})
	return c
}

// Invalidate makes every entry with one of the tags a miss, on all replicas, before it returns.
func (c *Cache) Invalidate(trip *store.Trip, tags []Tag) {
	for _, tag := range tags {
		c.storage.invalidate(trip, tag)
	}
	c.invalidations.Add(float64(len(tags)))
	trip.Wait()
}

// Everything returns the tags that, together, are on all entries.
func (c *Cache) Everything() (tags []Tag) {
	for first := range 256 {
		if tag := c.storage.everything(Tag{byte(first)}); !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags
}

// InvalidateAgain invalidates the tags now and once more after a time, even if
// this replica is gone by then. It replaces the holder's earlier schedule, and
// a time of zero only cancels that.
func (c *Cache) InvalidateAgain(trip *store.Trip, tags []Tag, holder string, after time.Duration) {
	for _, tag := range tags {
		c.storage.schedule(trip, tag, holder, after)
	}
	c.invalidations.Add(float64(len(tags)))
	trip.Wait()
}
