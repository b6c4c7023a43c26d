package test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// shortLease is long enough for a busy machine to renew in time, and short enough to wait out.
const shortLease = 2 * time.Second

// jobs is Sluice in front of an upstream whose answers to POST /job the test writes step by step.
// POST /probe shares the lock and holds it for no time. GET /result is cached under the job's tag.
type jobs struct {
	t        *testing.T
	a, b     *sluicetest.Replica
	upstream *sluicetest.Upstream
	mux      *http.ServeMux
	arrivals chan *job
}

// job is a request that the upstream has yet to finish.
type job struct {
	*http.Request
	steps chan func(http.ResponseWriter)
}

// startJobs takes the lock's settings besides its key, and further lines for its route.
func startJobs(t *testing.T, store sluicetest.Store, lock string, route ...string) *jobs {
	t.Helper()
	j := &jobs{t: t, mux: http.NewServeMux(), arrivals: make(chan *job, 16)}
	j.mux.Handle("/probe", saying("free"))
	j.mux.Handle("/result", saying("result"))
	j.mux.HandleFunc("/job", j.serve)
	j.upstream = sluicetest.NewUpstream(t, j.mux.ServeHTTP)
	routes := "- {match: POST /probe, lock: {key: job}}\n" +
		"- {match: GET /result, cache: {ttl: {200: 1h}, tags: [result]}}\n" +
		"- match: POST /job\n  invalidate: [result]\n  lock: {key: job, " + lock + "}"
	for _, line := range route {
		routes += "\n  " + line
	}
	j.a, j.b = store.Start(t, sluicetest.Routes(routes), j.upstream.URL)
	return j
}

// eachJobs runs a test of a lock's settings on each store.
func eachJobs(t *testing.T, lock string, test func(t *testing.T, j *jobs)) {
	t.Helper()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) { test(t, startJobs(t, store, lock)) })
}

func (j *jobs) serve(w http.ResponseWriter, r *http.Request) {
	arrived := &job{r, make(chan func(http.ResponseWriter), 16)}
	j.arrivals <- arrived
	for {
		select {
		case step, open := <-arrived.steps:
			if !open {
				return
			}
			step(w)
		case <-j.t.Context().Done():
			return
		}
	}
}

// submit sends POST /job, and leaves the answer on the connection.
func (j *jobs) submit(replica *sluicetest.Replica, headers ...string) wireConn {
	j.t.Helper()
	conn := onWire(replica.Dial())
	conn.send(wireHead("POST /job", append(headers, "Content-Length: 0")...))
	return conn
}

func (j *jobs) next() *job {
	j.t.Helper()
	select {
	case arrived := <-j.arrivals:
		return arrived
	case <-time.After(testenv.Patience):
		require.FailNow(j.t, "no job reached the upstream")
		return nil
	}
}

// begin sends a job through a, and returns once the upstream has it.
func (j *jobs) begin(headers ...string) (wireConn, *job) {
	j.t.Helper()
	conn := j.submit(j.a, headers...)
	return conn, j.next()
}

// run takes one job through a, to the end of its answer.
func (j *jobs) run(status int, location string, headers ...string) *job {
	j.t.Helper()
	conn, arrived := j.begin(headers...)
	arrived.steps <- func(w http.ResponseWriter) { w.Header().Set("Location", location) }
	arrived.answer(status)
	require.Equal(j.t, status, conn.head(j.t, "POST").StatusCode)
	return arrived
}

// callBack frees a job's lock as its upstream would, through b.
func (j *jobs) callBack(work *job) {
	j.t.Helper()
	j.b.Admin.Do("DELETE", work.lockPath(), "").Expect(204)
}

func (j *jobs) requireHeld() { j.t.Helper(); j.b.Post("/probe").Expect(409) }
func (j *jobs) requireFree() { j.t.Helper(); j.b.Post("/probe").Expect(200) }

func (j *jobs) requireHeldFor(span time.Duration) {
	j.t.Helper()
	began := time.Now()
	sluicetest.Eventually(j.t, "the time passed", func() bool {
		j.requireHeld()
		return time.Since(began) > span
	})
}

func (j *jobs) awaitFree() {
	j.t.Helper()
	sluicetest.Eventually(j.t, "the lock ended", func() bool { return j.b.Post("/probe").Status == 200 })
}

func (j *job) lockPath() string { return lockPathOf(j.Request) }

func (j *job) answer(status int) {
	j.steps <- func(w http.ResponseWriter) { w.WriteHeader(status) }
	j.end()
}

func (j *job) stream(text string) {
	j.steps <- func(w http.ResponseWriter) {
		_, _ = io.WriteString(w, text)
		_ = http.NewResponseController(w).Flush()
	}
}

func (j *job) end() { close(j.steps) }

func (j *job) cut() { j.steps <- func(http.ResponseWriter) { panic(http.ErrAbortHandler) } }

func (j *job) reply(status int, body string, headers ...string) {
	j.steps <- func(w http.ResponseWriter) {
		for _, line := range headers {
			name, value, _ := strings.Cut(line, ": ")
			w.Header().Add(name, value)
		}
		w.WriteHeader(status)
		_, _ = fmt.Fprint(w, body)
	}
	j.end()
}
