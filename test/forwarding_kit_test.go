package test

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// forwardingPolicy has one server, with these further lines and no routes.
func forwardingPolicy(settings ...string) string {
	lines := append([]string{"servers:\n  api:", "listen: ${LISTEN}", "upstream: ${UPSTREAM}"}, settings...)
	return strings.Join(lines, "\n    ") + "\n"
}

func forwardTo(t *testing.T, upstream string, settings ...string) *sluicetest.Replica {
	t.Helper()
	return sluicetest.Start(t, forwardingPolicy(settings...), sluicetest.Env{"UPSTREAM": upstream})
}

// wireConn is either end of a connection whose bytes the test chooses.
type wireConn struct {
	*net.TCPConn
	in *bufio.Reader
}

func onWire(conn net.Conn) wireConn { return wireConn{conn.(*net.TCPConn), bufio.NewReader(conn)} }

// send ignores errors: a peer that has hung up shows in what is read next.
func (c wireConn) send(text string) { _, _ = io.WriteString(c, text) }

func (c wireConn) head(t *testing.T, method string) *http.Response {
	t.Helper()
	response, err := http.ReadResponse(c.in, &http.Request{Method: method})
	require.NoError(t, err)
	return response
}

func (c wireConn) answer(t *testing.T, method string) (*http.Response, string) {
	t.Helper()
	response := c.head(t, method)
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response, string(body)
}

func (c wireConn) requireEnd(t *testing.T) {
	t.Helper()
	rest, err := io.ReadAll(c.in)
	require.NoError(t, err)
	require.Empty(t, string(rest))
}

// wireUpstream calls serve with the head of each request, and returns its own URL.
func wireUpstream(t *testing.T, serve func(wireConn, *http.Request)) string {
	t.Helper()
	addr := testenv.FreeAddr(t)
	serveWire(t, addr, serve)
	return "http://" + addr
}

// serveWire is wireUpstream at a given address. Stop closes the listener and every connection.
func serveWire(t *testing.T, addr string, serve func(wireConn, *http.Request)) (stop func()) {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	var conns []net.Conn
	var accepting, serving sync.WaitGroup
	accepting.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			conns = append(conns, conn)
			serving.Go(func() {
				defer conn.Close()
				for c := onWire(conn); ; {
					request, err := http.ReadRequest(c.in)
					if err != nil {
						return
					}
					serve(c, request)
				}
			})
		}
	})
	stop = sync.OnceFunc(func() {
		_ = listener.Close()
		accepting.Wait()
		for _, conn := range conns {
			_ = conn.Close()
		}
		serving.Wait()
	})
	t.Cleanup(stop)
	return stop
}

const (
	wireOK      = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	wireChunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
)

// wireHead returns a request's header block, for "METHOD target" and further lines.
func wireHead(call string, lines ...string) string {
	return strings.Join(append([]string{call + " HTTP/1.1", "Host: " + sluicetest.Host}, lines...), "\r\n") + "\r\n\r\n"
}

func patientDeadline() time.Time { return time.Now().Add(testenv.Patience) }

// noise returns size bytes that repeat only after a prime number of them, so a misplaced piece shows.
func noise(size int64) io.Reader {
	block := make([]byte, 1_000_003)
	_, _ = rand.NewChaCha8([32]byte{}).Read(block)
	text := string(block)
	var blocks []io.Reader
	for range size/int64(len(block)) + 1 {
		blocks = append(blocks, strings.NewReader(text))
	}
	return io.LimitReader(io.MultiReader(blocks...), size)
}
