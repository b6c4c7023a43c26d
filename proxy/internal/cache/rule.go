package cache

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/policy"
)

// Rule is a route's cache settings made ready for requests.
type Rule struct {
	*policy.Cache
	// fingerprint keeps entries apart that were stored under other settings.
	fingerprint [16]byte

	hits, misses, bypasses prometheus.Counter
}

// Prepare makes a route's cache settings ready for requests.
func (c *Cache) Prepare(server *policy.Server, route *policy.Route) *Rule {
	result := func(name string) prometheus.Counter { return c.results.WithLabelValues(server.Name, route.Name, name) }
	return &Rule{
		Cache:       route.Cache,
		fingerprint: hash(fmt.Append(nil, server.Name, " ", server.HostHeader, route.Cache.TTL, route.Cache.Tags, route.Cache.ClientRefresh)),
		hits:        result("hit"),
		misses:      result("miss"),
		bypasses:    result("bypass"),
	}
}

// tagLife is how long a miss makes its tags last. An entry that needs more extends them.
const tagLife = 10 * time.Minute

const maxSize = 1 << 20
