package accesslog

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	stamp = `[01/Mar/2026:12:00:10 +0000]`
	head  = `192.0.2.1 - - ` + stamp
)

var formats = []struct{ line, want string }{
	{head + ` "GET /a?b=c HTTP/1.1" 200 -`, `common 12:00:10 -1ns 192.0.2.1 GET "" "/a?b=c" 200 0`},
	{`[2001:db8::1]:80 - jo [x] doe [01/Mar/2026:07:00:10 -0500] "GET /a" 499 5`, `common 12:00:10 -1ns 2001:db8::1 GET "" "/a" 0 5`},
	{`client.example - "" ` + stamp + ` "GET http://u:p@h:81?q HTTP/1.0" 200 5`, `common 12:00:10 -1ns invalid IP GET "h:81" "/?q" 200 5`},
	{`::ffff:192.0.2.1 - - ` + stamp + ` "GET /\xFF\x22 HTTP/2.0" 200 5 "r\\" "a \"b\" ` + "\xfe" + `" "shop" 7`,
		`combined 12:00:10 -1ns 192.0.2.1 GET "" "/\xff\"" 200 5 Referer="r\\" User-Agent="a \"b\" \xfe"`},
	{`shop.example:443 ` + head + ` "GET / HTTP/1.1" 200 5 "-" "-"`, `combined 12:00:10 -1ns 192.0.2.1 GET "shop.example" "/" 200 5`},
	{head + ` "GET / HTTP/1.1" 200 5 "-" "-" "-"`, `combined with X-Forwarded-For 12:00:10 -1ns 192.0.2.1 GET "" "/" 200 5`},
	{head + ` "GET / HTTP/1.1" 200 5 "-" "-" "198.51.100.7, ::1"`,
		`combined with X-Forwarded-For 12:00:10 -1ns 192.0.2.1 GET "" "/" 200 5 X-Forwarded-For="198.51.100.7, ::1"`},
	{head + ` "PUT /a HTTP/1.1" 201 5 "-" "-" 80 2.004 [shop-web-80] [] 10.0.0.1:80 5 2.004 201 ab12`,
		`ingress-nginx 12:00:08 2.004s 192.0.2.1 PUT "" "/a" 201 5`},
	{`h2 2026-03-01T12:00:10.500000Z app/lb/1 2001:db8::1:2817 10.0.0.1:80 0.000 0.1 0.000 200 200 34 366 "GET https://h:443/a?b HTTP/2.0" "curl/8 x" c TLSv1.2 arn "Root=1" "h" "-" 0 2026-03-01T12:00:10.250000Z "forward" "-"`,
		`AWS ALB 12:00:10.25 250ms 2001:db8::1 GET "h" "/a?b" 200 366 User-Agent="curl/8 x"`},
	{`http 2026-03-01T12:00:10.500000Z app/lb/1 192.0.2.1:2817 - 0.1 -1 -1 503 - 34 366 "GET http://h:81/ HTTP/1.1" "-" - -`,
		`AWS ALB 12:00:10.4 100ms 192.0.2.1 GET "h:81" "/" 503 366`},
	{`{"level":"info","ts":1772366410.5,"logger":"http.log.access.log0","msg":"handled request","request":{"remote_ip":"192.0.2.1","client_ip":"198.51.100.7","method":"GET","host":"h","uri":"/a?b\u0026c","headers":{"Cookie":["REDACTED"],"X-A":["1","2"]}},"duration":0.25,"size":5,"status":200}`,
		`Caddy 12:00:10.25 250ms 192.0.2.1 GET "h" "/a?b&c" 200 5 X-A="1" X-A="2"`},
	{`{"ClientAddr":"192.0.2.1:5","ClientHost":"198.51.100.7","DownstreamContentSize":5,"DownstreamStatus":200,"Duration":250000000,"RequestAddr":"h:81","RequestHost":"h","RequestMethod":"GET","RequestPath":"/a?b","StartUTC":"2026-03-01T12:00:10.5Z","level":"info","msg":"","request_Authorization":"REDACTED","request_X-A":"1","time":"2026-03-01T12:00:10Z"}`,
		`Traefik 12:00:10.5 250ms 192.0.2.1 GET "h:81" "/a?b" 200 5 X-Forwarded-For="198.51.100.7" X-A="1"`},
	{`{"start_time":"2026-03-01T12:00:10.500Z","method":"GET","path":"/a?b","response_code":200,"bytes_sent":5,"duration":250,"x_forwarded_for":null,"user_agent":"u","authority":"h","downstream_remote_address":"192.0.2.1:5"}`,
		`Envoy 12:00:10.5 250ms 192.0.2.1 GET "h" "/a?b" 200 5 User-Agent="u"`},
	{`{"start_time":"2026-03-01T12:00:10.500Z","method":"GET","x-envoy-origin-path":"/a","response_code":"200","bytes_sent":"5","duration":"250","x-forwarded-for":"::1","user-agent":"-",":authority":"h","downstream_remote_address":"[::1]:5"}`,
		`Envoy 12:00:10.5 250ms ::1 GET "h" "/a" 200 5 X-Forwarded-For="::1"`},
	{`{"time":"2026-03-01T13:00:10+01:00","level":"INFO","msg":"request","client":"192.0.2.1","method":"GET","host":"h","path":"/a","status":200,"outcome":"miss","duration_us":250000,"server":"s","keys":{"{a.b}":"c"},"cache_key":"ab","unstored":true,"no_cache":true,"fate":"erred","locations":"/b /c"}`,
		`Sluice 12:00:09.75 250ms 192.0.2.1 GET "h" "/a" 200 0 {s miss  map[{a.b}:c] ab true true erred /b /c}`},
	{head + ` "GET / HTTP/1.1" 200 5 "-" "-" "unknown, ::1"`, `combined with X-Forwarded-For 12:00:10 -1ns 192.0.2.1 GET "" "/" 200 5 X-Forwarded-For="unknown, ::1"`},
}

func describe(e *Entry) string {
	s := fmt.Sprintf("%s %s %v %v %s %q %q %d %d", e.Format.Name, e.Arrived.Format("15:04:05.999999"), e.Duration, e.Peer, e.Method, e.Host, e.Target, e.Status, e.Size)
	for _, h := range e.Headers {
		s += fmt.Sprintf(" %s=%q", h.Name, h.Value)
	}
	if e.Own != nil {
		s += fmt.Sprint(" ", *e.Own)
	}
	return s
}

func TestFormatsCleanAndUnclean(t *testing.T) {
	const at = "2026-03-01T12:00:11.000000001Z "
	for _, f := range formats {
		logs := []string{
			f.line, "\ufeff" + f.line + "\r\n\r\n", "\n \n" + f.line + "\n", zip(f.line[:9]) + zip(f.line[9:]),
			"[pod/web-1/web] " + f.line, at + f.line + "\n" + at, "[pod/web-1/web] " + at + f.line, at + "stdout F " + f.line,
		}
		if strings.ToValidUTF8(f.line, "") == f.line {
			wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(f.line + "\r\n")
			require.NoError(t, err)
			docker, err := json.Marshal(map[string]string{"log": f.line + "\n", "stream": "stdout"})
			require.NoError(t, err)
			logs = append(logs, wide, string(docker))
		}
		for _, log := range logs {
			entries, r := read(t, log)
			require.NoError(t, r.Err(), log)
			require.Len(t, entries, 1, log)
			assert.Equal(t, f.want, describe(entries[0]), log)
			assert.Equal(t, Summary{Formats: []string{entries[0].Format.Name}}, r.Summary(), log)
		}
	}
}

func TestLinesWithoutRequests(t *testing.T) {
	for line, want := range map[string]kind{
		head + ` "-" 408 0`:                                noRequest,
		head + ` "" 400 0 "-" "-"`:                         noRequest,
		head + ` "\x16\x03\x01 /" 400 0`:                   noRequest,
		head + ` "OPTIONS * HTTP/1.0" 200 0`:               noRequest,
		head + ` "GET / HTTP/1.1`:                          unreadable,
		head + ` "GET /" 200 5 ` + "\r" + head:             unreadable,
		"a.log:" + formats[0].line:                         unreadable,
		`{"level":"INFO","time":"t","msg":"listening"}`:    nothing,
		`{"level":"info","time":"t","msg":"","status":20}`: unreadable,
		`{"level":"INFO","time":"t","msg":"requ`:           unreadable,

		`{"level":"error","ts":1,"logger":"http.log.error","msg":"dial","request":{},"status":502}`: nothing,
		`{"start_time":"2026-03-01T12:00:10.500Z","method":null,"path":null,"response_code":0}`:     noRequest,
	} {
		assert.Equal(t, want, new(parser).parse([]byte(line)), line)
	}
}

func TestConfiguredHeadersAreLearned(t *testing.T) {
	entries, _ := read(t, formats[11].line+"\n"+formats[12].line)
	assert.Equal(t, []string{"x-forwarded-for", "x-a"}, entries[0].Format.Headers)
	assert.Equal(t, []string{"user-agent", "x-forwarded-for"}, entries[1].Format.Headers)
}

func FuzzParse(f *testing.F) {
	for _, format := range formats {
		f.Add([]byte(format.line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		if p := new(parser); p.parse(line) == request {
			require.Equal(t, byte('/'), p.keep().Target[0])
		}
	})
}
