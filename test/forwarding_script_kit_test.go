package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
)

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
