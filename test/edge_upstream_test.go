package test

import (
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestUpstreamListIsBalancedAndSkipsTheDead(t *testing.T) {
	t.Parallel()
	late := testenv.FreeAddr(t)
	urls := []string{sluicetest.NewUpstream(t, saying("a")).URL, sluicetest.NewUpstream(t, saying("b")).URL, "http://" + late}
	replica := sluicetest.Start(t, sluicetest.Edit(t, forwardingPolicy(), "${UPSTREAM}", "["+strings.Join(urls, ", ")+"]"), nil)
	shares := func(requests int) map[string]int {
		counts := map[string]int{}
		for range requests {
			counts[replica.Post("/").Expect(200).Body]++
		}
		return counts
	}

	began := time.Now()
	withoutOne := shares(60)
	assert.InDelta(t, withoutOne["a"], withoutOne["b"], 10, "the others share a dead server's turns")

	serveWire(t, late, func(c wireConn, _ *http.Request) { c.send("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nc") })
	sluicetest.Eventually(t, "the third server is tried again", func() bool { return shares(1)["c"] == 1 })
	assert.GreaterOrEqual(t, time.Since(began), 3*time.Second)
	assert.Equal(t, map[string]int{"a": 4, "b": 4, "c": 4}, shares(12))
}

func TestHTTPSUpstreamIsVerifiedAndGetsTheClientCertificate(t *testing.T) {
	t.Parallel()
	server, client := newIdentity(t, "api.internal"), newIdentity(t, "sluice")
	upstream := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName, " ", r.TLS.ServerName, " ", r.Host)
	}))
	upstream.TLS = &tls.Config{Certificates: []tls.Certificate{server.Pair}, ClientCAs: client.Roots, ClientAuth: tls.RequireAndVerifyClientCert}
	upstream.Config.ErrorLog = log.New(t.Output(), "", 0)
	upstream.StartTLS()
	t.Cleanup(upstream.Close)
	start := func(keys []string, settings ...string) *sluicetest.Replica {
		return forwardTo(t, upstream.URL, append(settings, "timeouts: {connect: 20s}", "upstream_tls: {"+strings.Join(keys, ", ")+"}")...)
	}
	ca, name, pair := "ca: "+server.CA, "server_name: api.internal", "cert: "+client.Cert+", key: "+client.Key

	replica := start([]string{ca, name, pair})
	for range 2 {
		assert.Equal(t, "sluice api.internal "+upstream.Listener.Addr().String(), replica.Post("/").Expect(200).Body)
		upstream.CloseClientConnections()
	}
	assert.Equal(t, "sluice api.internal "+sluicetest.Host, start([]string{ca, name, pair}, "host_header: preserve").Get("/").Body)

	requireRefusal(t, start([]string{"ca: " + client.CA, name, pair}).Get("/"), 502, "could not connect")
	requireRefusal(t, start([]string{ca, pair}).Get("/"), 502, "could not connect")
	requireRefusal(t, start([]string{ca, name}).Get("/"), 502, "upstream")
}

func TestIPv6OnBothSides(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this test needs IPv6 on loopback: %v", err)
	}
	upstream := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.Header.Get("X-Forwarded-For"), " ", r.Host)
	})}}
	upstream.Start()
	t.Cleanup(upstream.Close)
	replica := sluicetest.Start(t, forwardingPolicy("host_header: upstream"), sluicetest.Env{
		"UPSTREAM": upstream.URL, "LISTEN": strings.Replace(testenv.FreeAddr(t), "127.0.0.1", "[::1]", 1),
	})
	assert.Equal(t, "::1 "+listener.Addr().String(), replica.Get("/").Expect(200).Body)
}

func TestGatewayErrorsSayWhatFailedButNotWhere(t *testing.T) {
	t.Parallel()
	mute, _ := silentServer(t)
	replica := forwardTo(t, "http://"+testenv.FreeAddr(t), "routes:",
		"- {match: /handshake, upstream: 'https://"+mute+"', timeouts: {connect: 50ms}}",
		"- {match: /garbled, upstream: "+wireUpstream(t, func(c wireConn, _ *http.Request) { c.send("220 ready\r\n\r\n") })+"}")
	requireRefusal(t, replica.Get("/"), 502, "could not connect")
	requireRefusal(t, replica.Get("/handshake"), 504, "did not accept a connection")
	requireRefusal(t, replica.Get("/garbled"), 502, "not valid HTTP")
}
