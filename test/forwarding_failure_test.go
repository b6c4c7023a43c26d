package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestCutUploadNeverLooksWhole(t *testing.T) {
	t.Parallel()
	endings := make(chan error, 1)
	replica := forwardTo(t, wireUpstream(t, func(_ wireConn, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		endings <- err
	}))
	chunked := wireHead("PUT /", "Transfer-Encoding: chunked")
	cut := func(request string) {
		c := onWire(replica.Dial())
		c.send(request)
		require.NoError(t, c.CloseWrite())
		require.Equal(t, http.StatusBadRequest, c.head(t, "PUT").StatusCode, request)
	}
	for _, request := range []string{
		wireHead("PUT /", "Content-Length: 100000") + "abc",
		chunked + "5\r\nabc", chunked + "3\r\nabc", chunked + "3\r\nabc\r\n", chunked + "3\r\nabc\r\n0\r\n", chunked + "0\r\nX-Sum: 1\r\n",
	} {
		cut(request)
		require.Error(t, <-endings, request)
	}
	cut(wireHead("PUT /", "Content-Length: 4") + "abc")
	require.Empty(t, endings, "a small body is not forwarded until it is whole")
}

func TestCutAnswerNeverLooksWhole(t *testing.T) {
	t.Parallel()
	answers := map[string]string{
		"/sized":          "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nabc",
		"/in-a-chunk":     wireChunked + "5\r\nabc",
		"/between-chunks": wireChunked + "3\r\nabc\r\n",
		"/last-line":      wireChunked + "3\r\nabc\r\n0\r\n",
		"/in-trailers":    wireChunked + "3\r\nabc\r\n0\r\nX-Sum: 1\r\n",
		"/false-end":      wireChunked + "20\r\nabc\r\n0\r\n\r\n",
		"/reset":          "HTTP/1.1 200 OK\r\n\r\nabc",
	}
	var healed atomic.Bool
	upstream := wireUpstream(t, func(c wireConn, r *http.Request) {
		if healed.Load() {
			c.send(wireOK)
			return
		}
		c.send(answers[r.URL.Path])
		if r.URL.Path == "/reset" {
			_ = c.SetLinger(0)
		}
		_ = c.Close()
	})
	plain, caching := forwardTo(t, upstream), sluicetest.Start(t, cacheEverything, sluicetest.Env{"UPSTREAM": upstream})
	for path := range answers {
		for _, replica := range []*sluicetest.Replica{plain, caching} {
			for _, version := range []string{"1.1", "1.0"} {
				c := onWire(replica.Dial())
				c.send(fmt.Sprintf("GET %s HTTP/%s\r\nHost: %s\r\n\r\n", path, version, sluicetest.Host))
				response, err := http.ReadResponse(c.in, nil)
				if err == nil {
					_, err = io.ReadAll(response.Body)
				}
				require.True(t, err != nil || response.StatusCode == http.StatusBadGateway, "%s in HTTP/%s", path, version)
			}
		}
	}
	healed.Store(true)
	for path := range answers {
		require.Equal(t, "ok", caching.Raw(wireHead("GET "+path)).Expect(200).Body, path)
		require.True(t, caching.Raw(wireHead("GET "+path)).Hit(), path)
	}
}

// Not parallel: a process that another test is forking holds this one's sockets, and delays their closing.
func TestClosedIdleConnectionsAndRestartsCostNoRequest(t *testing.T) {
	var calls atomic.Int64
	serve := func(c wireConn, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		calls.Add(1)
		c.send(wireOK)
	}
	for name, reset := range map[string]bool{"closed": false, "reset": true} {
		addr := testenv.FreeAddr(t)
		replica := forwardTo(t, "http://"+addr)
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			for _, size := range []int{0, 10, 100_000} {
				stop := serveWire(t, addr, func(c wireConn, r *http.Request) {
					if reset {
						_ = c.SetLinger(0)
					}
					serve(c, r)
				})
				calls.Store(0)
				replica.Do(method, "/", strings.Repeat("x", size)).Expect(200)
				require.EqualValues(t, 1, calls.Load(), "%s %s of %d bytes", name, method, size)
				// Leave several dead connections in the pool.
				sluicetest.Together(t, 4, func(int) (sluicetest.Answer, error) { return replica.Try("GET", "/", "") })
				stop()
			}
		}
	}
}

func TestOnlySafeRequestsAreSentAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	replica := forwardTo(t, wireUpstream(t, func(c wireConn, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/warm" || calls.Add(1) > 1 {
			c.send(wireOK)
			return
		}
		if r.URL.Path == "/reset" {
			_ = c.SetLinger(0)
		}
		_ = c.Close()
	}))
	for _, path := range []string{"/close", "/reset"} {
		send := func(method string, size int) sluicetest.Answer {
			replica.Get("/warm").Expect(200)
			calls.Store(0)
			return replica.Raw(wireHead(method+" "+path, fmt.Sprint("Content-Length: ", size)) + strings.Repeat("x", size))
		}
		for _, method := range []string{"POST", "PUT", "PATCH", "DELETE"} {
			for _, size := range []int{0, 10, 100_000} {
				requireProblem(t, send(method, size), 502)
				require.EqualValues(t, 1, calls.Load(), "%s %s of %d bytes", method, path, size)
			}
		}
		for _, method := range []string{"GET", "OPTIONS"} {
			send(method, 0).Expect(200)
			require.EqualValues(t, 2, calls.Load(), "%s %s", method, path)
		}
	}
}

func TestSilentUpstreamGets504AndNoSecondTry(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	replica := forwardTo(t, wireUpstream(t, func(c wireConn, r *http.Request) {
		calls.Add(1)
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/half-a-head" {
			c.send("HTTP/1.1 200 OK\r\n")
		}
	}), "timeouts: {response: 200ms}")
	requireProblem(t, replica.Get("/"), 504)
	requireProblem(t, replica.Get("/half-a-head"), 504)
	requireProblem(t, replica.Do("PUT", "/", strings.Repeat("x", 100_000)), 504)
	sluicetest.Eventually(t, "one call for each request", func() bool { return calls.Load() == 3 })
}
