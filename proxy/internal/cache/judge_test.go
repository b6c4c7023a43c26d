package cache

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

var noon = time.Date(2024, time.March, 1, 12, 0, 0, 0, time.UTC)

func noonPlus(d time.Duration) string { return noon.Add(d).Format(http.TimeFormat) }

// fieldLines makes fields of "Name: value" lines.
func fieldLines(lines string) (fields message.Fields) {
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		fields.AddString(name, value)
	}
	return fields
}

func lookupOfGet(settings policy.Cache, lines string) *Lookup {
	request := &message.Request{Method: []byte(http.MethodGet), Fields: fieldLines(lines)}
	return &Lookup{lookupState: lookupState{rule: &Rule{Cache: &settings}, request: Request{Request: request, Arena: new(message.Arena)}}}
}

func TestFreshness(t *testing.T) {
	t.Parallel()
	const minute = "Cache-Control: max-age=60\n"
	for lines, seconds := range map[string]float64{
		minute:                        60,
		`Cache-Control: MAX-AGE="60"`: 60,
		`Cache-Control: x="max-age=9", max-age=5`:            5,
		"Cache-Control: max-age=-60":                         0,
		"Cache-Control: max-age=99999999999":                 1<<31 - 1,
		minute + "Cache-Control: max-age=90":                 60,
		minute + "Cache-Control: s-maxage=5":                 5,
		minute + "Cache-Control: no-cache":                   0,
		minute + "Age: 20":                                   40,
		minute + "Age: 20, 50":                               40,
		minute + "Age: 90":                                   -30,
		minute + "Age: old":                                  60,
		minute + "Date: " + noonPlus(-15*time.Second):        45,
		minute + "Date: " + noonPlus(time.Hour):              60,
		minute + "Expires: " + noonPlus(time.Hour):           60,
		"Expires: " + noonPlus(time.Hour):                    3600,
		"Expires: 0\nLast-Modified: " + noonPlus(-time.Hour): 0,
		"Last-Modified: " + noonPlus(-time.Hour):             360,
		"Last-Modified: " + noonPlus(-99*time.Hour):          3600,
		"Last-Modified: " + noonPlus(time.Hour):              0,
		minute + "Surrogate-Control: max-age=5":              5,
		minute + "Surrogate-Control: max-age=90":             60,
		minute + "Surrogate-Control: max-age=5;cdn":          60,
		"Surrogate-Control: max-age=90":                      90,
		"Surrogate-Control: max-age=9000":                    3600,
	} {
		got, _ := lookupOfGet(policy.Cache{}, "").judge(&message.Response{Status: http.StatusOK, Fields: fieldLines(lines)}, noon, noon)
		assert.InDelta(t, seconds, got.FreshFor.Seconds(), 0, lines)
	}
}

func TestASlowFetchCountsAsAge(t *testing.T) {
	t.Parallel()
	answer := &message.Response{Status: http.StatusOK, Fields: fieldLines("Cache-Control: max-age=60\nAge: 10")}
	got, _ := lookupOfGet(policy.Cache{}, "").judge(answer, noon.Add(-5*time.Second), noon)
	assert.Equal(t, 45*time.Second, got.FreshFor)
}

func TestWhatMayBeServedStale(t *testing.T) {
	t.Parallel()
	for directives, want := range map[string]time.Duration{
		"max-age=5":                     time.Minute,
		"max-age=5, stale-if-error=120": 2 * time.Minute,
		"max-age=5, must-revalidate":    0,
		"max-age=5, proxy-revalidate":   0,
		"max-age=5, no-cache":           0,
		"s-maxage=5":                    0,
		"s-maxage=5, stale-if-error=1":  time.Second,
	} {
		answer := &message.Response{Status: http.StatusOK, Fields: fieldLines("Cache-Control: " + directives)}
		got, _ := lookupOfGet(policy.Cache{StaleIfError: time.Minute}, "").judge(answer, noon, noon)
		assert.Equal(t, want, got.IfError, directives)
	}
}

func TestWhatIsNotStored(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		settings                 policy.Cache
		status                   int
		request, answer, refusal string
	}{
		{status: 200},
		{status: 206, refusal: "status"},
		{status: 404, settings: policy.Cache{TTL: policy.Lifetimes{4: time.Minute}}},
		{status: 400, settings: policy.Cache{TTL: policy.Lifetimes{4: time.Minute}}, refusal: "status"},
		{status: 429, settings: policy.Cache{TTL: policy.Lifetimes{429: time.Minute}}, refusal: "status"},
		{status: 403, settings: policy.Cache{TTL: policy.Lifetimes{403: time.Minute}}},
		{status: 403, settings: policy.Cache{TTL: policy.Lifetimes{403: time.Minute}, Shared: true}, refusal: "status"},
		{status: 401, settings: policy.Cache{Shared: true}, refusal: "status"},
		{status: 599, answer: "Cache-Control: must-understand", refusal: "status"},
		{status: 200, answer: "Cache-Control: no-store", refusal: "no-store"},
		{status: 200, answer: "Cache-Control: no-store, must-understand"},
		{status: 200, answer: "Surrogate-Control: no-store", refusal: "no-store"},
		{status: 200, request: "Cache-Control: no-store", refusal: "no-store"},
		{status: 200, answer: "Cache-Control: private\nSurrogate-Control: max-age=60", refusal: "private"},
		{status: 200, answer: "Cache-Control: private, no-store", settings: policy.Cache{Override: true}},
		{status: 200, answer: "Set-Cookie: a=b", settings: policy.Cache{Override: true}, refusal: "set-cookie"},
		{status: 200, answer: "Vary: Accept, *", refusal: "vary"},
		{status: 200, answer: "Age: 60", refusal: "no-lifetime"},
		{status: 200, request: "Authorization: a", refusal: "authorization"},
		{status: 200, request: "Authorization: a", answer: "Cache-Control: public"},
		{status: 200, request: "Accept-Encoding: *", answer: "Content-Encoding: gzip"},
		{status: 200, request: "Accept-Encoding: *, gzip;q=0", answer: "Content-Encoding: gzip", refusal: "encoding"},
	} {
		answer := &message.Response{Status: c.status, Fields: fieldLines("Cache-Control: max-age=60\n" + c.answer)}
		_, refusal := lookupOfGet(c.settings, c.request).judge(answer, noon, noon)
		assert.Equal(t, c.refusal, refusal, "%+v", c)
	}
}
