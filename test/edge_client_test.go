package test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/pires/go-proxyproto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const oncePerClient = `routes: [{match: /*, limits: [{name: client, rate: 1/h, key: "{client_ip}"}]}]`

// proxyHeader is what a balancer sends ahead of a client's bytes.
func proxyHeader(t *testing.T, version byte, client string) string {
	t.Helper()
	address := net.TCPAddrFromAddrPort(netip.AddrPortFrom(netip.MustParseAddr(client), 4711))
	header, err := proxyproto.HeaderProxyFromAddrs(version, address, address).Format()
	require.NoError(t, err)
	return string(header)
}

func TestProxyProtocolNamesTheClient(t *testing.T) {
	t.Parallel()
	upstream := sluicetest.NewUpstream(t, nil)
	replica := forwardTo(t, upstream.URL, "proxy_protocol: true", "trusted_proxies: [loopback]", oncePerClient)
	for _, client := range []string{"203.0.113.7", "2001:db8::1"} {
		replica.Raw(proxyHeader(t, 1, client) + wireHead("GET /", from("192.0.2.1"))).Expect(200)
		assert.Equal(t, client, lastRequest(upstream).Header.Get("X-Forwarded-For"))
		replica.Raw(proxyHeader(t, 2, client) + wireHead("GET /", from("192.0.2.2"))).Expect(429)
	}
	replica.Raw("PROXY UNKNOWN\r\n" + wireHead("GET /")).Expect(200)
	assert.Equal(t, "127.0.0.1", lastRequest(upstream).Header.Get("X-Forwarded-For"))

	for _, header := range []string{"", "PROXY TCP4 nonsense\r\n"} {
		conn := onWire(replica.Dial())
		conn.send(header + wireHead("GET /"))
		conn.requireEnd(t)
	}
	assert.Equal(t, 3, upstream.Calls())
}

func TestProxyProtocolIsNotTakenFromStrangers(t *testing.T) {
	t.Parallel()
	upstream := sluicetest.NewUpstream(t, nil)
	replica := forwardTo(t, upstream.URL, "proxy_protocol: true", "trusted_proxies: [10.0.0.0/8]")
	replica.Raw(proxyHeader(t, 1, "203.0.113.7") + wireHead("GET /")).Expect(400)
	replica.Get("/").Expect(200)
	assert.Equal(t, 1, upstream.Calls())
}

func TestProxyProtocolComesBeforeTLS(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		upstream := sluicetest.NewUpstream(t, nil)
		e := startEdge(t, protocol, upstream.URL, "proxy_protocol: true", "trusted_proxies: [loopback]")
		conn := e.replica.Dial()
		_, err := io.WriteString(conn, proxyHeader(t, 2, "203.0.113.7"))
		require.NoError(t, err)
		e.client.Transport.(*http.Transport).DialContext = func(context.Context, string, string) (net.Conn, error) { return conn, nil }
		e.expect(200, "GET /", nil)
		assert.Equal(t, "203.0.113.7", lastRequest(upstream).Header.Get("X-Forwarded-For"))
	})
}

func TestClientIPHeaderIsTheOnlyOneRead(t *testing.T) {
	t.Parallel()
	for header, start := range map[string]string{"Forwarded": "Forwarded: for=", "CF-Connecting-IP": "CF-Connecting-IP: "} {
		upstream := sluicetest.NewUpstream(t, nil)
		behind := forwardTo(t, upstream.URL, "client_ip_header: "+header, "trusted_proxies: [loopback]", oncePerClient)
		behind.Get("/", start+"203.0.113.1", from("192.0.2.1")).Expect(200)
		behind.Get("/", start+"203.0.113.1", from("192.0.2.2")).Expect(429)
		behind.Get("/", start+"203.0.113.2", from("192.0.2.1")).Expect(200)

		alone := forwardTo(t, upstream.URL, "client_ip_header: "+header, "trusted_proxies: []", oncePerClient)
		alone.Get("/", start+"203.0.113.1").Expect(200)
		alone.Get("/", start+"203.0.113.2").Expect(429)
		assert.Empty(t, lastRequest(upstream).Header.Get(header))
	}
}

func TestCORSLetsListedPagesReadRefusals(t *testing.T) {
	t.Parallel()
	const page, allow, expose = "https://app.example.com", "Access-Control-Allow-Origin", "Access-Control-Expose-Headers"
	for origins, want := range map[string]struct{ listed, other string }{page: {page, ""}, `"*"`: {"*", "*"}} {
		replica := forwardTo(t, sluicetest.NewUpstream(t, nil).URL, "cors_origins: ["+origins+"]", "trusted_proxies: []", oncePerClient)
		passed := replica.Get("/", "Origin: "+page).Expect(200).Header
		assert.Empty(t, passed.Get(allow), "who reads the upstream's answer is its own choice")
		assert.Equal(t, "Retry-After, RateLimit, RateLimit-Policy, X-Trace-Id", passed.Get(expose))

		refused := replica.Get("/", "Origin: "+page).Expect(429).Header
		assert.Equal(t, want.listed, refused.Get(allow))
		assert.Contains(t, refused.Get(expose), "Retry-After")
		assert.Equal(t, want.other, replica.Get("/", "Origin: "+page+".example.org").Expect(429).Header.Get(allow))
		assert.Empty(t, replica.Get("/").Expect(429).Header.Get(allow))
	}
}
