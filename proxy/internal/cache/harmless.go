package cache

import "strings"

// neverKeyed are the request fields that the cache itself acts on.
var neverKeyed = setOf(`
	cache-control pragma range if-range if-match if-none-match if-modified-since if-unmodified-since
`)

// harmless are the request fields that say how a request travelled, not who
// asks or for what. They are listed by exact name: a prefix would take in
// fields like X-Forwarded-User. An upstream that does depend on one names it in Vary.
var harmless = setOf(`
	accept-encoding user-agent via
	x-forwarded-for x-forwarded-proto x-real-ip x-request-id x-correlation-id x-trace-id
	traceparent tracestate b3 x-b3-traceid x-b3-spanid x-b3-parentspanid x-b3-sampled x-b3-flags
`)

func setOf(names string) map[string]bool {
	set := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		set[name] = true
	}
	return set
}
