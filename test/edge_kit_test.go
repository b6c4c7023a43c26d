package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testcert"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func newIdentity(t *testing.T, hosts ...string) *testcert.Identity {
	t.Helper()
	id, err := testcert.New(t.TempDir(), hosts...)
	require.NoError(t, err)
	return id
}

func tlsSetting(id *testcert.Identity) string {
	return fmt.Sprintf("tls: {cert: %q, key: %q}", id.Cert, id.Key)
}

// edge is a replica that serves TLS, and a client that speaks one protocol to it.
type edge struct {
	t        *testing.T
	replica  *sluicetest.Replica
	identity *testcert.Identity
	url      string
	protocol string
	client   *http.Client
}

// The protocols, by their names in a TLS handshake.
const (
	overHTTP1 = "http/1.1"
	overHTTP2 = "h2"
)

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	t.Helper()
	for _, protocol := range []string{overHTTP1, overHTTP2} {
		t.Run(protocol, func(t *testing.T) {
			t.Parallel()
			test(t, protocol)
		})
	}
}

func startEdge(t *testing.T, protocol, upstream string, settings ...string) edge {
	t.Helper()
	id := newIdentity(t, "127.0.0.1")
	return edgeOf(t, forwardTo(t, upstream, append(settings, tlsSetting(id))...), id, protocol)
}

func edgeOf(t *testing.T, replica *sluicetest.Replica, id *testcert.Identity, protocol string) edge {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: id.Roots}, Protocols: new(http.Protocols), DisableCompression: true}
	transport.Protocols.SetHTTP1(protocol == overHTTP1)
	transport.Protocols.SetHTTP2(protocol == overHTTP2)
	t.Cleanup(transport.CloseIdleConnections)
	return edge{t, replica, id, "https://" + replica.Addr, protocol, &http.Client{Transport: transport, Timeout: testenv.Patience}}
}

func (e edge) request(call string, body io.Reader, headers ...string) *http.Request {
	e.t.Helper()
	method, target, _ := strings.Cut(call, " ")
	request, err := http.NewRequestWithContext(e.t.Context(), method, e.url+target, body)
	require.NoError(e.t, err)
	request.Host = sluicetest.Host
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		request.Header.Add(name, value)
	}
	return request
}

// open returns once the answer's head has come, with this status.
func (e edge) open(status int, request *http.Request) *http.Response {
	e.t.Helper()
	response, err := e.client.Do(request)
	require.NoError(e.t, err)
	e.t.Cleanup(func() { _ = response.Body.Close() })
	require.Equal(e.t, e.protocol == overHTTP2, response.ProtoMajor == 2)
	require.Equal(e.t, status, response.StatusCode, "%s %s", request.Method, request.URL)
	return response
}

// expect makes a call such as "GET /a", and reads the whole answer.
func (e edge) expect(status int, call string, body io.Reader, headers ...string) sluicetest.Answer {
	e.t.Helper()
	response := e.open(status, e.request(call, body, headers...))
	return sluicetest.Answer{Status: status, Header: response.Header, Body: textOf(e.t, response.Body)}
}

// unsized is a body whose length the client does not announce.
func unsized(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

// stalled is a body that begins with text and goes no further until it is closed.
func stalled(t *testing.T, text string) (io.Reader, *io.PipeWriter) {
	body, more := io.Pipe()
	t.Cleanup(func() { _ = more.Close() })
	go func() { _, _ = io.WriteString(more, text) }()
	return body, more
}

// post reports anything but a whole 200.
func (e edge) post(target string) error {
	response, err := e.client.Post(e.url+target, "text/plain", strings.NewReader("body"))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("POST %s: %s", target, response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}

// callers post to a server without a break. No client repeats a POST, so each failure is seen.
type callers struct {
	t        *testing.T
	answered atomic.Int64
	stop     func()
}

func startCallers(t *testing.T, e edge, target string) *callers {
	var stopping atomic.Bool
	var running sync.WaitGroup
	c := &callers{t: t, stop: func() { stopping.Store(true); running.Wait() }}
	t.Cleanup(c.stop)
	for range 4 {
		running.Go(func() {
			for n := 0; n < 50_000 && !stopping.Load() && assert.NoError(t, e.post(target)); n++ {
				c.answered.Add(1)
			}
		})
	}
	c.awaitMore()
	return c
}

func (c *callers) awaitMore() {
	c.t.Helper()
	goal := c.answered.Load() + 20
	sluicetest.Eventually(c.t, "more requests were answered", func() bool { return c.t.Failed() || c.answered.Load() >= goal })
}
