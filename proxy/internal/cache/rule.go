package cache

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/policy"
)

// Rule is a route's cache settings made ready for requests.
type Rule struct {
	*policy.Cache
	// fingerprint keeps entries apart that were stored under other settings.
	fingerprint    [16]byte
	clientIPHeader string

	hits, stale, collapsed, revalidated, misses, bypasses prometheus.Counter
}

// Prepare makes a route's cache settings ready for requests.
func (c *Cache) Prepare(server *policy.Server, route *policy.Route) *Rule {
	result := func(name string) prometheus.Counter { return c.results.WithLabelValues(server.Name, route.Name, name) }
	settings := *route.Cache
	return &Rule{
		Cache:          route.Cache,
		fingerprint:    hash(fmt.Appendf(nil, "%q %q %t %t %v", server.Name, server.HostHeader, server.ForwardedHeaders, settings.Vary == nil, settings)),
		clientIPHeader: server.ClientIPHeader,
		hits:           result("hit"),
		stale:          result("stale"),
		collapsed:      result("collapsed"),
		revalidated:    result("revalidated"),
		misses:         result("miss"),
		bypasses:       result("bypass"),
	}
}
