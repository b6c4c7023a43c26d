package replay

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/policy"
)

var (
	start    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	combined = &accesslog.Format{Query: true, Headers: []string{"user-agent"}}
)

// logged takes a line such as "1.5s 7 GET /a 200 2s": the time, the client's last byte, the request, and optionally a status and a duration.
func logged(line string) *accesslog.Entry {
	parts := append(strings.Fields(line), "", "")
	at, _ := time.ParseDuration(parts[0])
	e := &accesslog.Entry{
		Arrived: start.Add(at), Peer: netip.MustParseAddr("192.0.2." + parts[1]), Method: []byte(parts[2]), Target: []byte(parts[3]),
		Status: 200, Duration: -1, Format: combined,
	}
	_, _ = fmt.Sscan(parts[4], &e.Status)
	if took, err := time.ParseDuration(parts[5]); err == nil {
		e.Duration = took
	}
	return e
}

func load(t testing.TB, routes string) *policy.Policy {
	t.Helper()
	config, err := policy.Parse("test.yaml", []byte(`servers: {api: {listen: ":80", upstream: "http://api", trusted_proxies: [192.0.2.99], routes: `+routes+`}}`), nil)
	require.NoError(t, err)
	return config
}

func run(t *testing.T, routes string, lines ...string) *Report {
	t.Helper()
	var entries []*accesslog.Entry
	for _, line := range lines {
		entries = append(entries, logged(line))
	}
	report, err := Run(load(t, routes), slices.Values(entries), Options{})
	require.NoError(t, err)
	return report
}

func TestALimitIsDecidedOnTheLogsTime(t *testing.T) {
	t.Parallel()
	report := run(t, `[{match: /a, limits: [{name: a, rate: 2/m, key: "{client_ip}"}, {name: dry, rate: 1/h, dry_run: true}]}]`,
		"0s 1 GET /a", "30s 1 GET /a.json", "59s 1 GET /a", "59s 2 GET /a", "61s 1 GET /a", "62s 1 GET /a", "63s 1 GET /a", "1h 1 GET /b/17?secret", "1h 1 GET /b/18", "1h 1 GET /../a")
	a := report.Limits[0]
	assert.Equal(t, []int64{7, 3, 2, 1, 5, 5}, []int64{a.Requests, a.Refused, a.Keys, a.KeysRefused, a.Fits99, a.Fits999})
	assert.Equal(t, []Key{{"192.0.2.1", 3, 5, start.Add(59 * time.Second), start.Add(63 * time.Second)}}, a.Worst)
	assert.Equal(t, []Band{{1, 1, 1}, {2, 2, 0}, {3, 5, 1}}, a.Peaks)
	assert.Equal(t, start.Add(time.Minute), a.WorstMinute)
	assert.EqualValues(t, 6, report.Limits[1].Refused)
	assert.Equal(t, []Count{{"GET /b/{id}", 2}}, report.Unrouted)
	assert.Equal(t, map[int]int64{400: 1}, report.Rejected)
}

func TestTheSuggestedNumberRefusesNobody(t *testing.T) {
	t.Parallel()
	var lines []string
	for i := range 3000 {
		lines = append(lines, fmt.Sprintf("%dms 1 GET /", i*i/100))
	}
	limited := func(count int64) *Limit {
		return run(t, fmt.Sprintf(`[{match: /, limits: [{name: a, rate: %d/10s}]}]`, count), lines...).Limits[0]
	}
	fits := limited(5).Fits999
	assert.Zero(t, limited(fits).Refused)
	assert.Positive(t, limited(fits*97/100).Refused)
}

func TestWhatTheLogCannotTellIsNotJudgedAndChargesNothing(t *testing.T) {
	t.Parallel()
	report := run(t, `[{match: /, lock: {key: one}, cache: {}, limits: [{name: key, rate: 1/h, key: "{header.X-Key|client_ip}"}, {name: slots, concurrent: 1},
		{name: cost, rate: 1/h, cost: "{json.n}"}, {name: all, rate: 2/h}]}, {match: a.example.com/, limits: [{name: host, rate: 1/h}]}]`, "0s 1 GET /", "0s 99 GET /", "0s 1 GET /")
	for i, reason := range []string{"{header.X-Key|client_ip}", "no durations", "{json.n}"} {
		assert.False(t, report.Limits[i].Judged)
		assert.Contains(t, report.Limits[i].Reason, reason)
	}
	assert.EqualValues(t, 1, report.Limits[3].Refused)
	assert.False(t, report.Limits[4].Judged || report.Locks[0].Judged || report.Caches[0].Judged)
	assert.Regexp(t, "^1 requests came from a trusted proxy.*\n3 requests have no logged host", strings.Join(report.Notes, "\n"))
}

func TestLocksPermitsAndRefundsLastAsLongAsTheirRequests(t *testing.T) {
	t.Parallel()
	report := run(t, `[{match: /lock, lock: {key: one, lease: 10s}}, {match: /slots, limits: [{name: slots, concurrent: 1}]},
		{match: /login, limits: [{name: failed, rate: 1/h, refund: 2xx}]}, {match: /held, limits: [{name: held, rate: 1/s, wait: 1s}]}]`,
		"0s 1 POST /lock 200 1m", "0s 1 GET /slots 200 1m", "0s 1 POST /login 200 2s", "1s 1 POST /login 200 0s", "3s 1 POST /login 401 0s", "4s 1 POST /login 200 0s",
		"59s 1 POST /lock 200 0s", "59s 1 GET /slots 200 0s", "61s 1 POST /lock 202 0s", "61s 1 GET /slots 200 0s", "70s 1 POST /lock 200 0s", "72s 1 POST /lock 200 1h",
		"80s 1 GET /held", "80s 1 GET /held", "80s 1 GET /held")
	assert.Equal(t, []int64{5, 2}, []int64{report.Locks[0].Requests, report.Locks[0].Refused})
	assert.Equal(t, []int64{1, 2, 1, 1}, []int64{report.Limits[0].Refused, report.Limits[1].Refused, report.Limits[2].Refused, report.Limits[2].Delayed})
}

func TestHitsFollowLifetimesAndWrites(t *testing.T) {
	t.Parallel()
	report := run(t, `[{match: "GET /a/{id}", cache: {ttl: 1m, shared: anonymous, tags: ["a:{id}"], stale_while_revalidate: 10s}}, {match: "PUT /b/{id}", invalidate: ["a:{id}"]}]`,
		"0s 1 GET /a/1 304", "1s 2 GET /a/1", "2s 1 GET /a/1?x", "3s 1 PUT /b/1", "4s 1 GET /a/1", "65s 1 GET /a/1", "66s 1 GET /a/1", "5m 1 GET /a/1 500", "5m 1 GET /a/1")
	c := report.Caches[0]
	assert.Equal(t, []int64{8, 3, 2}, []int64{c.Requests, c.Hits, c.Saved})
	assert.True(t, c.UpperBound)
}

func TestAFixedLimitsPeaksGoByItsWindows(t *testing.T) {
	t.Parallel()
	report := run(t, `[{match: /, limits: [{name: a, rate: 2/m, algorithm: fixed}]}]`, "58s 1 GET /", "59s 1 GET /", "60s 1 GET /", "61s 1 GET /")
	assert.Equal(t, []int64{0, 2}, []int64{report.Limits[0].Refused, report.Limits[0].Fits999})
}

func TestRunningOutOfRoomIsNoted(t *testing.T) {
	t.Parallel()
	config := load(t, `[{match: "GET /{id}", cache: {ttl: 1h, shared: true, vary: []}, limits: [{name: a, rate: 9/h, key: "{id}"}, {name: b, rate: 9000/h}]},
		{match: "POST /{id}", lock: {key: "{id}"}}]`)
	config.Memory.Cache, config.Memory.LimitKeys = 64<<10, 100
	var entries []*accesslog.Entry
	for i := range 500 {
		entries = append(entries, logged(fmt.Sprint("0s 1 GET /", i)), logged(fmt.Sprint("0s 1 POST /", i, " 200 1s")))
	}
	report, err := Run(config, slices.Values(entries), Options{})
	require.NoError(t, err)
	for _, notes := range [][]string{report.Limits[0].Notes, report.Caches[0].Notes, report.Locks[0].Notes} {
		assert.Contains(t, strings.Join(notes, ""), "ran out of room")
	}
	assert.Empty(t, report.Limits[1].Notes)
}

func TestRequestsInFlightAreBounded(t *testing.T) {
	t.Parallel()
	const large, fit = 1 << 20, maxInFlight >> 20
	agent := []accesslog.Header{{Name: []byte("User-Agent"), Value: make([]byte, large)}}
	var entries []*accesslog.Entry
	for _, at := range []string{"0s", "2m"} { // The first lot has ended when the second comes.
		entry := logged(at + " 1 GET / 200 1m")
		entry.Headers = agent
		entries = append(entries, slices.Repeat([]*accesslog.Entry{entry}, fit+5)...)
	}
	report, err := Run(load(t, `[{match: /, limits: [{name: a, concurrent: 1000}]}]`), slices.Values(entries), Options{})
	require.NoError(t, err)
	assert.Equal(t, []string{"10 requests " + doubtNotes[endedEarly]}, report.Notes)
}

func TestPeaksCountFinalCosts(t *testing.T) {
	t.Parallel()
	entry := logged("0s 1 GET /")
	entry.Own = &accesslog.Own{Server: "api", Keys: map[string]string{"{answer.header.Used}": "5"}}
	config := load(t, `[{match: /, limits: [{name: a, rate: 10/m, final_cost: "{answer.header.Used}"}]}]`)
	report, err := Run(config, slices.Values(slices.Repeat([]*accesslog.Entry{entry}, 6)), Options{})
	require.NoError(t, err)
	assert.Equal(t, []int64{4, 30}, []int64{report.Limits[0].Refused, report.Limits[0].Fits99})
}

func TestManyKeysAreSampledInBoundedMemory(t *testing.T) {
	t.Parallel()
	const keys = mostKeys + mostKeys/5
	report, err := Run(load(t, `[{match: "/{id}", limits: [{name: a, rate: 1/s, key: "{id}"}]}]`), func(yield func(*accesslog.Entry) bool) {
		entry := logged("0s 1 GET /")
		for i := 0; i < keys && yield(entry); i++ {
			entry = new(*entry)
			entry.Arrived, entry.Target = entry.Arrived.Add(time.Second), fmt.Append(nil, "/", i)
		}
	}, Options{})
	require.NoError(t, err)
	assert.InEpsilon(t, keys, report.Limits[0].Keys, 0.02)
	assert.Contains(t, report.Limits[0].Notes[0], "one in 2")
}
