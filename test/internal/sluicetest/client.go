package sluicetest

import (
	"bufio"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
)

// Client calls one listener. It sends targets byte for byte, follows no redirect and unpacks no
// body. Headers are lines, as in "X-Forwarded-For: 203.0.113.7".
type Client struct {
	// Addr is the listener's host:port, and URL its base URL.
	Addr, URL string
	// Host is the Host header of requests that set none. Empty means Addr.
	Host string

	t         testing.TB
	transport *http.Transport
}

// NewClient returns a client for a host:port.
func NewClient(t testing.TB, addr string) *Client {
	transport := &http.Transport{DisableCompression: true, ResponseHeaderTimeout: testenv.Patience}
	t.Cleanup(transport.CloseIdleConnections)
	return &Client{Addr: addr, URL: "http://" + addr, t: t, transport: transport}
}

// Get sends a GET.
func (c *Client) Get(target string, headers ...string) Answer {
	c.t.Helper()
	return c.Do(http.MethodGet, target, "", headers...)
}

// Post sends a POST with no body.
func (c *Client) Post(target string, headers ...string) Answer {
	c.t.Helper()
	return c.Do(http.MethodPost, target, "", headers...)
}

// Do sends a request, and fails the test if no whole answer comes.
func (c *Client) Do(method, target, body string, headers ...string) Answer {
	c.t.Helper()
	answer, err := c.Try(method, target, body, headers...)
	require.NoError(c.t, err, "%s %s", method, target)
	return answer
}

// Try is Do for a request that may fail, or that is sent from another goroutine.
func (c *Client) Try(method, target, body string, headers ...string) (Answer, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL, strings.NewReader(body))
	if err != nil {
		return Answer{}, err
	}
	// An opaque URL is sent unchanged, except that one starting with // would be read as a host.
	if path, query, _ := strings.Cut(target, "?"); strings.HasPrefix(path, "//") {
		request.URL.Path, _ = url.PathUnescape(path)
		request.URL.RawPath, request.URL.RawQuery = path, query
	} else {
		request.URL.Opaque = target
	}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ":")
		request.Header.Add(name, strings.TrimSpace(value))
	}
	request.Host = cmp.Or(request.Header.Get("Host"), c.Host)
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return Answer{}, err
	}
	return c.read(method+" "+target, response)
}

// Serves reports whether a GET gets 200. Nothing need be listening yet.
func (c *Client) Serves(target string) bool {
	answer, err := c.Try(http.MethodGet, target, "")
	return err == nil && answer.Status == http.StatusOK
}

// Dial opens a connection that is closed when the test ends, and that never blocks for long.
func (c *Client) Dial() net.Conn {
	c.t.Helper()
	conn, err := net.DialTimeout("tcp", c.Addr, testenv.Patience)
	require.NoError(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() })
	require.NoError(c.t, conn.SetDeadline(time.Now().Add(testenv.Patience)))
	return conn
}

// Raw writes a request's exact bytes to a new connection, and reads one answer.
func (c *Client) Raw(request string) Answer {
	c.t.Helper()
	conn := c.Dial()
	_, err := io.WriteString(conn, request)
	require.NoError(c.t, err)
	line, _, _ := strings.Cut(request, "\r\n")
	method, _, _ := strings.Cut(line, " ")
	response, err := http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: method})
	require.NoError(c.t, err, line)
	answer, err := c.read(line, response)
	require.NoError(c.t, err, line)
	return answer
}

func (c *Client) read(request string, response *http.Response) (Answer, error) {
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return Answer{Status: response.StatusCode, Header: response.Header, Body: string(body), t: c.t, request: request}, err
}
