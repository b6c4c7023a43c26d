package test

import (
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// report is an answer of a status URL.
type report struct {
	status int
	body   string
}

// statusURL answers with the report that the test last set.
type statusURL struct {
	report atomic.Pointer[report]
	polls  atomic.Int64
	last   atomic.Pointer[http.Request]
}

func (j *jobs) statusURL(first report) *statusURL {
	s := new(statusURL)
	s.report.Store(&first)
	j.mux.HandleFunc("/status/", func(w http.ResponseWriter, r *http.Request) {
		s.last.Store(r)
		s.polls.Add(1)
		current := s.report.Load()
		w.WriteHeader(current.status)
		_, _ = io.WriteString(w, current.body)
	})
	return s
}

// showUntilPolled returns once Sluice has acted on the report and polled again.
func (s *statusURL) showUntilPolled(t *testing.T, shown report) {
	t.Helper()
	s.report.Store(&shown)
	before := s.polls.Load()
	sluicetest.Eventually(t, fmt.Sprint("polls went on after ", shown), func() bool { return s.polls.Load() >= before+2 })
}

func TestPollKeepsTheLockUntilTheWorkEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		poll, target  string
		goesOn, ended []report
	}{
		"Location": {
			target: "/status/7?full=1",
			goesOn: []report{{202, ""}, {500, ""}, {429, ""}, {401, ""}},
			ended:  []report{{200, ""}, {303, ""}, {404, ""}, {410, ""}},
		},
		"url and while_status": {
			poll: `url: "/status/{header.X-Job}", while_status: [200, 409]`, target: "/status/a%2Fb",
			goesOn: []report{{200, ""}, {409, ""}},
			ended:  []report{{202, ""}},
		},
		"field": {
			poll: "field: job.state, while_value: [queued, running]", target: "/status/7?full=1",
			goesOn: []report{{200, `{"job":{"state":"queued"}}`}, {200, `{"job":{"state":"running"}}`}, {200, "<html>"}, {503, "{}"}},
			ended:  []report{{200, `{"job":{"state":"done"}}`}, {200, "{}"}, {404, ""}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
				j := startJobs(t, store, "lease: 5m, poll: {every: 20ms, "+c.poll+"}")
				status := j.statusURL(c.goesOn[0])
				for _, end := range c.ended {
					status.report.Store(&c.goesOn[0])
					j.run(202, "status/7?full=1", "X-Job: a/b")
					for _, shown := range c.goesOn {
						status.showUntilPolled(t, shown)
						j.requireHeld()
					}
					require.Equal(t, c.target, status.last.Load().RequestURI)
					awaitHit(t, j.b, "/result")
					status.report.Store(&end)
					j.awaitFree()
					require.False(t, j.b.Get("/result").Hit())
				}
			})
		})
	}
}

func TestPollTakesTheCallersHeadersToTheSameUpstreamOnly(t *testing.T) {
	t.Parallel()
	j := startJobs(t, sluicetest.Store{}, "poll: {every: 20ms}")
	status, elsewhere := j.statusURL(report{202, ""}), sluicetest.NewUpstream(t, nil)
	j.run(202, elsewhere.URL+"/status/7", "Authorization: Bearer secret", "Cookie: a=b",
		"Content-Type: text/csv", `If-Match: "1"`, "Accept-Encoding: gzip", "Range: bytes=0-1")
	j.b.Get("/result", "Authorization: Bearer others")
	status.showUntilPolled(t, report{202, ""})

	poll := status.last.Load()
	require.Equal(t, "GET", poll.Method)
	require.Equal(t, "Bearer secret", poll.Header.Get("Authorization"))
	require.Equal(t, "a=b", poll.Header.Get("Cookie"))
	for _, name := range []string{"Content-Type", "If-Match", "Accept-Encoding", "Range", "Sluice-Lock-Token"} {
		require.NotContains(t, poll.Header, name)
	}
	require.Zero(t, elsewhere.Calls())
}

func TestPollRenewsTheLeaseUnlessTheStatusURLFails(t *testing.T) {
	t.Parallel()
	eachJobs(t, fmt.Sprint("poll: {every: 50ms}, lease: ", 2*shortLease), func(_ *testing.T, j *jobs) {
		status := j.statusURL(report{202, ""})
		j.run(202, "/status/7")
		j.requireHeldFor(3 * shortLease)
		status.report.Store(&report{500, ""})
		j.awaitFree()
	})
}

func TestPollWithoutAURLWarnsAndKeepsTheLock(t *testing.T) {
	t.Parallel()
	j := startJobs(t, sluicetest.Store{}, "poll: {every: 20ms}")
	j.run(202, "")
	j.a.AwaitLogs(1, sluicetest.Log{"level": "WARN", "key": "job"})
	j.requireHeld()
}
