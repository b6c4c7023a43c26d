package test

import (
	"bufio"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestTLSPassesMessagesUnchanged(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Set-Cookie"], w.Header()["Content-Type"] = []string{"a=1", "b=2"}, nil
			mirrorBody(w, r)
		})
		e := startEdge(t, protocol, upstream.URL)

		answer := e.expect(200, "GET /a//b%2F?q=%zz", nil, "Cookie: a=1; b=2", "X-Twice: 1", "X-Twice: 2", from("192.0.2.1"))
		assert.Equal(t, "/a//b%2F?q=%zz ", answer.Body)
		assert.Equal(t, []string{"a=1", "b=2"}, answer.Header["Set-Cookie"])
		assert.NotContains(t, answer.Header, "Content-Type")
		assert.Equal(t, sluicetest.Host, lastRequest(upstream).Host)
		assert.Subset(t, lastRequest(upstream).Header, http.Header{
			"Cookie": {"a=1; b=2"}, "X-Twice": {"1", "2"}, "X-Forwarded-For": {"127.0.0.1"}, "X-Forwarded-Proto": {"https"},
		})
		assert.Equal(t, "3", e.expect(200, "HEAD /a", nil).Header.Get("Content-Length"))

		for _, size := range []int64{0, 10, 2 << 20} {
			text := textOf(t, noise(size))
			for _, body := range []io.Reader{strings.NewReader(text), unsized(text)} {
				assert.True(t, e.expect(200, "PUT /a", body).Body == "/a "+text, "%d bytes", size)
			}
		}
	})
}

func TestHTTP2SharesLimitsCacheAndLocksWithHTTP1(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/job" {
				w.WriteHeader(http.StatusAccepted)
			}
			mirrorBody(w, r)
		})
		id := newIdentity(t, "127.0.0.1")
		a, b := store.Start(t, forwardingPolicy(tlsSetting(id), "routes:",
			"- {match: /limited, limits: [{name: all, rate: 2/h}]}",
			"- {match: GET /page, cache: {ttl: {200: 5m}}}",
			"- {match: POST /job, lock: {key: job}}"), upstream.URL)
		one, two := edgeOf(t, a, id, overHTTP1), edgeOf(t, b, id, overHTTP2)

		one.expect(200, "GET /limited", nil)
		two.expect(200, "GET /limited", nil)
		assert.NotEmpty(t, two.expect(429, "GET /limited", nil).Header.Get("Retry-After"))

		two.expect(202, "POST /job", nil)
		one.expect(409, "POST /job", nil)
		two.expect(409, "POST /job", nil)

		two.expect(200, "GET /page", nil)
		hit := two.expect(200, "GET /page", nil)
		assert.True(t, hit.Hit())
		assert.Equal(t, "/page ", hit.Body)
		assert.False(t, two.expect(200, "GET /page", nil, "Authorization: Bearer other").Hit())
		sluicetest.Eventually(t, "HTTP/1 gets a hit", func() bool { return one.expect(200, "GET /page", nil).Hit() })
		two.expect(200, "PUT /page", nil)
		assert.False(t, one.expect(200, "GET /page", nil).Hit())
	})
}

func TestTLSStreamsBothWaysWithTrailers(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			control := http.NewResponseController(w)
			_ = control.EnableFullDuplex()
			for lines := bufio.NewScanner(r.Body); lines.Scan(); _ = control.Flush() {
				_, _ = io.WriteString(w, lines.Text()+"\n")
			}
			w.Header().Set(http.TrailerPrefix+"X-Echo", r.Trailer.Get("X-Sum"))
		})
		e := startEdge(t, protocol, upstream.URL)
		body, more := stalled(t, "first\n")
		request := e.request("POST /", body)
		request.Trailer = http.Header{"X-Sum": {"42"}}
		response := e.open(200, request)

		lines := bufio.NewReader(response.Body)
		first, err := lines.ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "first\n", first)
		_, err = io.WriteString(more, "second\n")
		require.NoError(t, errors.Join(err, more.Close()))
		assert.Equal(t, "second\n", textOf(t, lines))
		assert.Equal(t, "42", response.Trailer.Get("X-Echo"))
	})
}

func TestCutAnswerNeverLooksWholeOverTLS(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		e := startEdge(t, protocol, wireUpstream(t, func(c wireConn, _ *http.Request) {
			c.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\npart\r\n")
			_ = c.CloseWrite()
		}), "routes: [{match: /cached, cache: {ttl: {200: 5m}}}]")
		for _, call := range []string{"GET /plain", "GET /cached", "GET /cached"} {
			if response, err := e.client.Do(e.request(call, nil)); err == nil {
				_, err = io.ReadAll(response.Body)
				assert.True(t, err != nil || response.StatusCode == http.StatusBadGateway, call)
				_ = response.Body.Close()
			}
		}
		assert.Equal(t, 3.0, e.replica.Metric("sluice_upstream_errors_total"))
	})
}

func TestLeavingOverTLSEndsTheUpstreamsRequest(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		began, ended := make(chan struct{}), make(chan struct{})
		e := startEdge(t, protocol, sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost {
				began <- struct{}{}
				_, err := io.ReadAll(r.Body)
				assert.Error(t, err, "a cut upload looked whole")
			} else {
				_ = http.NewResponseController(w).Flush()
				<-r.Context().Done()
			}
			ended <- struct{}{}
		}).URL)

		require.NoError(t, e.open(200, e.request("GET /events", nil)).Body.Close())
		awaitSignal(t, ended)

		body, more := stalled(t, "part")
		go func() {
			<-began
			more.CloseWithError(io.ErrUnexpectedEOF)
		}()
		_, err := e.client.Do(e.request("POST /", body))
		require.Error(t, err)
		awaitSignal(t, ended)
	})
}

func TestTLSRefusesOldVersionsAndPlainText(t *testing.T) {
	t.Parallel()
	upstream := sluicetest.NewUpstream(t, nil)
	e := startEdge(t, overHTTP2, upstream.URL)
	shakeHands := func(version uint16) error {
		config := &tls.Config{RootCAs: e.identity.Roots, ServerName: "127.0.0.1", MinVersion: version, MaxVersion: version}
		return tls.Client(e.replica.Dial(), config).Handshake()
	}
	assert.ErrorContains(t, shakeHands(tls.VersionTLS11), "protocol version")
	assert.NoError(t, shakeHands(tls.VersionTLS12))
	_, err := e.replica.Try(http.MethodGet, "/", "")
	assert.Error(t, err)
	assert.Zero(t, upstream.Calls())
}

func TestRealClientsSpeakHTTP2(t *testing.T) {
	t.Parallel()
	e := startEdge(t, overHTTP2, sluicetest.NewUpstream(t, mirrorBody).URL, "routes: [{match: /limited, limits: [{name: all, rate: 50/h}]}]")
	curl := []string{"curl", "-sS", "--noproxy", "*", "--cacert", e.identity.CA, "-w", " %{http_version}", "-d", "sent", e.url + "/a"}
	for want, command := range map[string][]string{
		"/a sent 2":                    append([]string{curl[0], "--http2"}, curl[1:]...),
		"/a sent 1.1":                  append([]string{curl[0], "--http1.1"}, curl[1:]...),
		"/a -----BEGIN CERTIFICATE":    {"nghttp", "--expect-continue", "--trailer", "x-sum: 1", "-d", e.identity.Cert, e.url + "/a"},
		"50 2xx, 0 3xx, 70 4xx, 0 5xx": {"h2load", "-n", "120", "-c", "2", "-m", "10", e.url + "/limited"},
	} {
		t.Run(command[0], func(t *testing.T) {
			output, err := exec.CommandContext(t.Context(), testenv.Program(t, command[0]), command[1:]...).CombinedOutput()
			require.NoError(t, err, "%s", output)
			assert.Contains(t, string(output), want)
		})
	}
}
