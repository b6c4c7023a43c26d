package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func reportOf(t *testing.T, text string) string {
	t.Helper()
	_, err := parse(text)
	var problems Problems
	require.ErrorAs(t, err, &problems, text)
	return problems.Report()
}

func TestReportShowsTheLineAndTheFix(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ text, fix, line, caret string }{
		{strings.Replace(withRoutes(), "upstream", "upstraem", 1), "did you mean upstream?", "    upstraem: http://api", "    ^"},
		{withRoutes("match: /é\n        invalidate: [é, '{clientip}'] # why"), "did you mean {client_ip}?", "        invalidate: [é, '{clientip}']", "                        ^"},
		{"redis:\n  pause: 10\n" + withRoutes(), "as in 30s", "  pause: 10", "         ^"},
		{withRoutes("match: /{id}\n        lock:\n          key: {id}"), "in quotes", "          key: {id}", "               ^"},
		{"servers:\n\tapi: {}", "YAML needs spaces", "→api: {}", "^"},
		{"log:\n  level: a\u202eb\n" + withRoutes(), "use one of", "  level: a\ufffdb", "         ^"},
	} {
		lines := strings.Split(reportOf(t, c.text), "\n")
		require.Len(t, lines, 4, c.text)
		assert.Contains(t, lines[0], c.fix)
		assert.Regexp(t, `^ +\d+ \| $`, lines[1][:8])
		assert.Equal(t, []string{c.line, c.caret}, []string{lines[1][8:], lines[2][8:]})
	}
}

func TestReportHasNoControlCharacters(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"log: {level: \x1b[2J}", "servers: {\"\\e[2J\": \"\\a\"}", "log: {level: \xff\u009b}"} {
		assert.NotRegexp(t, `[\x00-\x09\x0b-\x1f\x7f-\x9f]`, reportOf(t, text))
	}
}

func TestReportShowsNoSecret(t *testing.T) {
	t.Parallel()
	for _, text := range []string{
		"redis: {password: hunter2, pause: 1}",
		"redis: {password:hunter2}",
		"redis:\n  psswrd: hunter2",
		"redis:\n\tpassword: hunter2",
		"redis:\n  password hunter2",
		"redis:\n  password: *hunter2",
		"redis:\n  password: !hunter2",
		"redis:\n  password: a\n    hunter2:",
		"redis:\n  password:\n  - hunter2",
		"redis:\n  url: hunter2",
		"redis:\n  pause: 1 # hunter2",
		"admin:\r  token: [hunter2]\r",
		"tkoen: hunter2",
		"x-a: &a [hunter2]\nadmin: {token: *a}",
		"servers:\n  token: hunter2",
		"servers:\n  a:\n    upstream: http://me:hunter2@host",
		"servers:\n  a:\n    upstream: http://host/?k=hunter2",
		"servers:\n  a:\n    tls: {key: " + strings.Repeat("hunter2", 9) + "}",
		limitWith("rate: 1/s, tiers: {rates: {hunter2: fast}}"),
		withRoutes("limits:\n          tiers:\n            rates:\n              hunter2: fast\n              hunter2: 1/s"),
	} {
		assert.NotContains(t, reportOf(t, text), password, text)
	}
}

func TestEncodingsLoadAlike(t *testing.T) {
	t.Parallel()
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			text, _ = unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
			return text
		}
	}
	for name, save := range map[string]func(string) string{
		"BOM":       func(text string) string { return "\ufeff" + text },
		"CRLF":      strings.NewReplacer("\n", "\r\n").Replace,
		"UTF-16 LE": utf16(unicode.LittleEndian),
		"UTF-16 BE": utf16(unicode.BigEndian),
	} {
		assert.Equal(t, mustParse(t, reference(t)), mustParse(t, save(reference(t))), name)
		for _, bad := range []string{"log: {level: é}\n", "servers:\n\tapi: {}\n"} {
			assert.Equal(t, reportOf(t, bad), reportOf(t, save(bad)), name)
		}
	}
}

func TestLetterCaseOfMethodsAndHeaders(t *testing.T) {
	t.Parallel()
	read := func(method, header string) (*Server, *Route) {
		server := mustParse(t, withRoutes("{match: "+method+" /a, cache: {vary: "+header+"}, lock: {key: '{header."+header+"}'}}")+
			"    client_ip_header: "+header).Servers[0]
		return server, server.Routes[0]
	}
	server, route := read("GET", "X-Real-IP")
	otherServer, other := read("get", "x-REAL-ip")
	assert.Equal(t, server.ClientIPHeader, otherServer.ClientIPHeader)
	assert.Equal(t, route.patterns[0].methods, other.patterns[0].methods)
	assert.Equal(t, route.Cache.Vary, other.Cache.Vary)
	assert.Equal(t, route.Lock.Key.slots, other.Lock.Key.slots)
}
