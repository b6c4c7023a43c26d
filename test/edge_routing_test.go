package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestHostsAndExceptionsChooseTheUpstream(t *testing.T) {
	t.Parallel()
	named := func(name string) string { return sluicetest.NewUpstream(t, saying(name)).URL }
	replica := forwardTo(t, named("default"), "routes:",
		"- {match: '*.example.com/*', except: [GET /open/*], upstream: "+named("wildcard")+"}",
		"- {match: shop.example.com/*, upstream: "+named("exact")+"}")
	for host, want := range map[string]string{
		"shop.example.com": "exact", "SHOP.example.com.:8443": "exact", "a.example.com": "wildcard",
		"a.shop.example.com": "wildcard", "example.com": "default", "badexample.com": "default",
	} {
		assert.Equal(t, want, replica.Get("/", "Host: "+host).Body, host)
	}
	replica.Get("/", "Host: shop.example.com:1:2").Expect(400)
	assert.Equal(t, "default", replica.Get("/open/a").Body)
	assert.Equal(t, "wildcard", replica.Post("/open/a").Body)
}

func TestRouteHasItsOwnTimeouts(t *testing.T) {
	t.Parallel()
	silent := sluicetest.NewUpstream(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	replica := forwardTo(t, silent.URL, "timeouts: {response: 1h}", "routes: [{match: /quick, timeouts: {response: 50ms}}]")
	requireRefusal(t, replica.Get("/quick"), 504, "did not answer in time")
}

func TestServersInOneProcessKeepTheirSettingsAndShareLimits(t *testing.T) {
	t.Parallel()
	const routes = "routes: [{match: /*, limits: [{name: all, rate: 2/h}]}]"
	upstream, outbound := sluicetest.NewUpstream(t, nil), sluicetest.NewClient(t, testenv.FreeAddr(t))
	inbound := sluicetest.Start(t, forwardingPolicy(routes)+`
  outbound:
    listen: `+outbound.Addr+`
    upstream: ${UPSTREAM}
    trusted_proxies: [loopback]
    host_header: upstream
    forwarded_headers: false
    `+routes, sluicetest.Env{"UPSTREAM": upstream.URL})

	inbound.Get("/").Expect(200)
	assert.Equal(t, sluicetest.Host, lastRequest(upstream).Host)
	assert.Equal(t, "http", lastRequest(upstream).Header.Get("X-Forwarded-Proto"))

	outbound.Get("/", from("10.0.0.7")).Expect(200)
	assert.Equal(t, strings.TrimPrefix(upstream.URL, "http://"), lastRequest(upstream).Host)
	for name := range lastRequest(upstream).Header {
		assert.NotContains(t, name, "Forwarded")
	}
	inbound.Get("/").Expect(429)
}
