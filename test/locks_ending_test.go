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

func TestLockIsFreeWhenTheRequestWasNeverSent(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, "lease: 5m", "upstream: http://"+testenv.FreeAddr(t))
		requireProblem(t, j.a.Post("/job"), 502)
		j.requireFree()
	})
}

func TestLockIsHeldWhenNoAnswerCame(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, "lease: 5m", "timeouts: {response: 2s}")
		for status, fail := range map[int]func(*job){502: (*job).cut, 504: func(*job) {}} {
			conn := j.submit(j.a)
			work := j.next()
			fail(work)
			require.Equal(t, status, conn.head(t, "POST").StatusCode)
			j.requireHeld()
			j.b.Admin.Do("DELETE", work.lockPath(), "").Expect(204)
			j.requireFree()
		}
	})
}

func TestHangingUpBeforeTheAnswerKeepsTheLock(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, "lease: 5m")
		conn := j.submit(j.a)
		work := j.next()
		require.NoError(t, conn.Close())
		j.requireHeldFor(shortLease)
		j.b.Admin.Do("DELETE", work.lockPath(), "").Expect(204)
		j.requireFree()
	})
}

func TestHangingUpDuringTheAnswerKeepsTheLockUntilItsEnd(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, "lease: 5m")
		conn := j.submit(j.a)
		work := j.next()
		work.stream("started")
		conn.head(t, "POST")
		require.NoError(t, conn.Close())
		for range 4 {
			work.stream("still working")
			j.requireHeldFor(shortLease / 4)
		}
		work.end()
		j.awaitFree()
	})
}

func TestAbandonedAnswerThatNeverEndsHoldsTheLockForOneLease(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, fmt.Sprint("lease: ", shortLease))
		conn := j.submit(j.a)
		j.next().stream("started")
		conn.head(t, "POST")
		left := time.Now()
		require.NoError(t, conn.Close())
		j.awaitFree()
		require.GreaterOrEqual(t, time.Since(left), shortLease)
	})
}

func TestLockIsFreeBeforeTheClientHasTheEndOfAStream(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, "lease: 5m")
		for i := range 10 {
			conn := j.submit(j.a)
			work := j.next()
			if i%2 == 0 {
				work.steps <- func(w http.ResponseWriter) { w.Header().Set("Content-Length", "10") }
			}
			work.stream("start")
			answer := conn.head(t, "POST")
			j.requireHeld()
			awaitHit(t, j.b, "/result")
			work.stream(", end")
			work.end()
			require.Equal(t, "start, end", textOf(t, answer.Body))
			j.requireFree()
			require.False(t, j.b.Get("/result").Hit())
		}
	})
}

func TestSlowClientCannotKeepTheLock(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		const pastSocketBuffers = 32 << 20
		j := startJobs(t, store, "lease: 5m")
		conn := j.submit(j.a)
		work := j.next()
		work.stream(strings.Repeat("x", pastSocketBuffers))
		work.end()
		answer := conn.head(t, "POST")
		j.awaitFree()

		next := j.run(202, "")
		size, err := io.Copy(io.Discard, answer.Body)
		require.NoError(t, err)
		require.EqualValues(t, pastSocketBuffers, size)
		j.b.Admin.Do("DELETE", next.lockPath(), "").Expect(204)
	})
}

func TestCutAnswerIsJudgedByItsStatus(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, "lease: 5m")
		cutAfter := func(status int) {
			conn := j.submit(j.a)
			work := j.next()
			work.steps <- func(w http.ResponseWriter) { w.WriteHeader(status) }
			work.stream("started")
			answer := conn.head(t, "POST")
			work.cut()
			_, err := io.ReadAll(answer.Body)
			require.Error(t, err)
		}
		cutAfter(200)
		j.requireFree()
		cutAfter(202)
		j.requireHeld()
	})
}

func TestLeasesEndInvalidatesTheLocksTags(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		j := startJobs(t, store, fmt.Sprint("lease: ", 2*shortLease))
		j.run(202, "")
		if store.Redis != nil {
			j.a.Kill()
		}
		awaitHit(t, j.b, "/result")
		j.requireHeld()
		j.awaitFree()
		sluicetest.Eventually(t, "the result was invalidated", func() bool { return !j.b.Get("/result").Hit() })
	})
}
