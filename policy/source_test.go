package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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
