package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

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

func textOf(t *testing.T, body io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	return string(text)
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

func saying(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func lastRequest(upstream *sluicetest.Upstream) *http.Request {
	return upstream.Requests()[upstream.Calls()-1]
}
