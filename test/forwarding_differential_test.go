package test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// arrival is a message as its receiver parsed it.
type arrival struct {
	Start           string
	Header, Trailer http.Header
	Body            string // its size and digest
}

func arrivalOf(start string, header, trailer http.Header, body []byte) arrival {
	return arrival{start, header, trailer, fmt.Sprintf("%d %x", len(body), sha256.Sum256(body))}
}

// passage is all that one exchange brought to the upstream and to the client.
type passage struct {
	Request, Answer arrival
	Interim         []arrival
}

// intendedDifferences are all the ways in which the two proxies may differ. Each
// erases its difference, and must be needed at least once.
var intendedDifferences = map[string]func(script exchangeScript, sluice, reference *passage) (seen bool){
	"Sluice starts a trace for the upstream": func(_ exchangeScript, sluice, _ *passage) bool {
		return eraseField(sluice.Request, "Traceparent")
	},
	"Sluice tells the client the trace id": func(_ exchangeScript, sluice, _ *passage) bool {
		return eraseField(sluice.Answer, "X-Trace-Id")
	},
	"Sluice keeps its own namespace to itself": func(_ exchangeScript, _, reference *passage) bool {
		up, down := eraseField(reference.Request, "Sluice-Note"), eraseField(reference.Answer, "Sluice-Note")
		return up || down
	},
	"Go adds and drops Content-Length: 0 by method, and Sluice passes what came": func(s exchangeScript, sluice, reference *passage) bool {
		return !s.requestHasBody && eraseField(sluice.Request, "Content-Length") != eraseField(reference.Request, "Content-Length")
	},
	"either may give a length to a short answer that came without one": func(s exchangeScript, sluice, reference *passage) bool {
		return !s.answerSized && eraseField(sluice.Answer, "Content-Length") != eraseField(reference.Answer, "Content-Length")
	},
	"Go strips a 304 of its type and length": func(s exchangeScript, sluice, _ *passage) bool {
		if s.status != http.StatusNotModified {
			return false
		}
		eraseField(sluice.Answer, "Content-Length")
		return eraseField(sluice.Answer, "Content-Type")
	},
	"Go drops a query parameter with a semicolon or a bad escape": func(s exchangeScript, sluice, reference *passage) bool {
		if s.target != oddQuery || !strings.HasSuffix(sluice.Request.Start, oddQuery) {
			return false
		}
		reference.Request.Start = strings.Replace(reference.Request.Start, "/q?d=4", oddQuery, 1)
		return true
	},
}

func eraseField(from arrival, name string) (had bool) {
	_, had = from.Header[name]
	delete(from.Header, name)
	return had
}

func TestForwardingAgreesWithGoReverseProxy(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[exchangeScript]
	requests := make(chan arrival, 1)
	upstream := wireUpstream(t, func(c wireConn, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- arrivalOf(r.Method+" "+r.Host+" "+r.RequestURI, r.Header, r.Trailer, body)
		c.send(current.Load().answer)
	})
	sluice, reference := forwardTo(t, upstream).Client, startReferenceProxy(t, upstream)

	// Each proxy keeps one connection, so that anything left over from an exchange spoils the next.
	pass := func(c wireConn, script exchangeScript) (p passage) {
		require.NoError(t, c.SetDeadline(patientDeadline()))
		c.send(script.request)
		for {
			response, body := c.answer(t, script.method)
			p.Answer = arrivalOf(fmt.Sprint(response.StatusCode), response.Header, response.Trailer, []byte(body))
			if response.StatusCode >= http.StatusOK {
				require.Equal(t, script.status, response.StatusCode, "%s\n%.600s", body, script.request)
				p.Request = <-requests
				return p
			}
			p.Interim = append(p.Interim, p.Answer)
		}
	}
	toSluice, toReference := onWire(sluice.Dial()), onWire(reference.Dial())
	needed := map[string]bool{}
	for seed := range uint64(500) {
		script := generateExchange(seed)
		current.Store(&script)
		got, want := pass(toSluice, script), pass(toReference, script)
		for why, erase := range intendedDifferences {
			needed[why] = erase(script, &got, &want) || needed[why]
		}
		require.Equal(t, want, got, "seed %d\n%.600s\n\n%.600s", seed, script.request, script.answer)
	}
	for why, seen := range needed {
		require.True(t, seen, "never seen: %s", why)
	}
}

func startReferenceProxy(t *testing.T, upstream string) *sluicetest.Client {
	target, err := url.Parse(upstream)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{
		Transport: &http.Transport{DisableCompression: true},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
			r.SetXForwarded()
		},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// ReverseProxy passes on only the trailers that have arrived when it starts.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return sluicetest.NewClient(t, server.Listener.Addr().String())
}

// exchangeScript is the bytes that a client and an upstream will send.
type exchangeScript struct {
	request, answer             string
	method, target              string
	status                      int
	requestHasBody, answerSized bool
}

const oddQuery = "/q?a=1;b=2&c=%zz&d=4"

var (
	scriptMethods = []string{"GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND"}
	scriptTargets = []string{"/", "/f/a%2Fb%2Bc", "/f/a/b+c", "/f/a//b", "//f/b", "/F/%e2%82%ac;v=1/", "/q?", "/q?b=1&a=2",
		"/q?sort=name&sort=date&x=%20+&u=http://h/", oddQuery}
	scriptStatuses = []int{200, 200, 200, 201, 204, 206, 302, 304, 404, 418, 500, 503, 599}
	scriptSizes    = []int{0, 1, 2, 100, 4096, 8193, 32 << 10, 32<<10 + 1, 150_000}

	eitherSideLines = []string{"X-Many: b", "x-many: a", "X-MANY: c, d", "X-Empty:", "X-Padded: \t a  b \t", "X_Under.score: 1",
		"X-Text: naïve \xff", "X-Large: " + strings.Repeat("v", 12<<10), "Cache-Control: no-cache", "Via: 1.1 edge",
		"Content-Encoding: gzip", "Content-Encoding: br", "Connection: X-Hop, keep-alive", "X-Hop: 1", "Keep-Alive: timeout=5",
		"Proxy-Connection: keep-alive", "Upgrade: unasked", "Sluice-Note: 1"}
	requestLines = append([]string{"Cookie: b=2;a=1;  flag", `Cookie: q="x y"`, "Authorization: Bearer abc", "User-Agent: probe/1",
		"Accept-Encoding: gzip", "Range: bytes=0-9", `If-None-Match: "v1"`, "TE: trailers, deflate", "Proxy-Authorization: Basic eDp5",
		"X-Forwarded-For: 203.0.113.7", "X-Forwarded-Host: other.example", "X-Forwarded-Proto: https", "Forwarded: for=203.0.113.7",
		"Content-Type: multipart/form-data; boundary=x"}, eitherSideLines...)
	answerLines = append([]string{"Set-Cookie: a=1; Path=/", "Set-Cookie: a=2; Expires=Wed, 21 Oct 2099 07:28:00 GMT", "set-cookie: odd",
		"Link: </a>; rel=next", "Link: </b>; rel=prev", "Server: one", "Server: two", "Location: ../a//b", `ETag: W/"v1"`,
		"Content-Type: text/html", "Proxy-Authenticate: Basic"}, eitherSideLines...)
)

type scriptDice struct{ *rand.Rand }

func oneOf[T string | int](d scriptDice, choices []T) T { return choices[d.IntN(len(choices))] }

func generateExchange(seed uint64) exchangeScript {
	d := scriptDice{rand.New(rand.NewPCG(seed, 0))}
	s := exchangeScript{method: oneOf(d, scriptMethods), target: oneOf(d, scriptTargets), status: oneOf(d, scriptStatuses)}

	lines, body := d.lines(requestLines), ""
	if d.IntN(3) > 0 && s.method != http.MethodHead {
		var framing string
		framing, body = d.body(true)
		lines, s.requestHasBody = append(lines, framing), body != ""
	}
	s.request = wireHead(s.method+" "+s.target, lines...) + body

	for range d.IntN(8) - 5 {
		s.answer += fmt.Sprintf("HTTP/1.1 103 Early Hints\r\nLink: </%d.css>; rel=preload\r\n\r\n", d.IntN(100))
	}
	lines = append(d.lines(answerLines), "Date: Tue, 15 Nov 1994 08:12:31 GMT", "Content-Type: application/x-thing")
	bodiless := s.method == http.MethodHead || s.status == http.StatusNoContent || s.status == http.StatusNotModified
	framing, body := d.body(!bodiless)
	if s.status != http.StatusNoContent {
		lines, s.answerSized = append(lines, framing), strings.HasPrefix(framing, "Content-Length")
	}
	if bodiless {
		body = ""
	}
	s.answer += fmt.Sprintf("HTTP/1.1 %d Any\r\n%s\r\n\r\n%s", s.status, strings.Join(lines, "\r\n"), body)
	return s
}

func (d scriptDice) lines(from []string) []string {
	lines := slices.Clone(from)
	d.Shuffle(len(lines), func(i, j int) { lines[i], lines[j] = lines[j], lines[i] })
	return lines[:d.IntN(len(lines))]
}

// body returns random bytes as they go on the wire, and the header lines that frame them.
func (d scriptDice) body(mayHaveTrailers bool) (framing, encoded string) {
	content := make([]byte, oneOf(d, scriptSizes))
	_, _ = rand.NewChaCha8([32]byte{byte(d.Uint32())}).Read(content)
	if d.IntN(2) == 0 {
		return fmt.Sprint("Content-Length: ", len(content)), string(content)
	}
	for len(content) > 0 {
		n := 1 + d.IntN(len(content))
		encoded += fmt.Sprintf("%X%s\r\n%s\r\n", n, oneOf(d, []string{"", "", ";ext=1"}), content[:n])
		content = content[n:]
	}
	if mayHaveTrailers && encoded != "" && d.IntN(2) == 0 {
		return "Transfer-Encoding: chunked\r\nTrailer: X-Sum, X-Part", encoded + "0\r\nX-Sum: abc\r\nX-Part: 2\r\nX-Part: 1\r\n\r\n"
	}
	return "Transfer-Encoding: chunked", encoded + "0\r\n\r\n"
}
