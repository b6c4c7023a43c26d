package cache

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// keyFor returns the default key of a request with header lines that are separated by bars.
func keyFor(scheme, host, target, lines string) key {
	r := Request{Request: &message.Request{Host: []byte(host), Target: []byte(target)}, Scheme: []byte(scheme)}
	for line := range strings.SplitSeq(lines, "|") {
		if name, value, found := strings.Cut(line, ":"); found {
			r.Fields.AddString(name, value)
		}
	}
	return new(keyer).primary(&Rule{Cache: new(policy.Cache)}, &r)
}

func TestFieldsThatCouldChangeAnAnswerChangeTheKey(t *testing.T) {
	t.Parallel()
	seen := map[key]string{}
	for _, lines := range []string{
		"", "A:", "A:b", "A:B", "Ab:", "A:bc", "Ab:c", "A:b|C:", "A:b|A:c", "A:c|A:b", "A:b|A:b",
		"X-Forwarded-Host:other.example", "X-Forwarded-Port:8443", "X-Forwarded-Port:80", "X-Scheme:http",
		"Forwarded:for=a;host=one", "Forwarded:for=a;host=two",
		"Baggage:sentry-release=1,tenant=a", "Baggage:sentry-release=1,tenant=b",
	} {
		k := keyFor("https", "api.example", "/", lines)
		assert.NotContains(t, seen, k, "%q has the key of %q", lines, seen[k])
		seen[k] = lines
	}
}

func TestSpellingsOfTheSameFieldsShareAKey(t *testing.T) {
	t.Parallel()
	for one, other := range map[string]string{
		"A:1|B:2":                             "b:2|a:1",
		"X-Forwarded-Host:api.example":        "",
		"X-Forwarded-Port:443|X-Scheme:https": "",
		"Range:bytes=0-1|If-None-Match:*":     "",
		"Forwarded:for=a;host=one":            "Forwarded:For=b;by=c;host=one",
		"Baggage:sentry-release=1, tenant=a":  "Baggage:tenant=a",
	} {
		assert.Equal(t, keyFor("https", "api.example", "/", one), keyFor("https", "api.example", "/", other), one)
	}
}

func TestKeyHasTheWholeURL(t *testing.T) {
	t.Parallel()
	base := keyFor("http", "a.example", "/p?q", "")
	assert.NotEqual(t, base, keyFor("https", "a.example", "/p?q", ""))
	assert.NotEqual(t, base, keyFor("http", "a.example:81", "/p?q", ""))
	assert.NotEqual(t, base, keyFor("http", "a.example", "/P?q", ""))
	assert.NotEqual(t, base, keyFor("http", "a.example", "/p?r", ""))
	assert.Equal(t, keyFor("http", "localhost:1", "/", ""), keyFor("http", "localhost:2", "/", ""))
}
