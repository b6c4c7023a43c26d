package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestFourthRequestGets429(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "3/m")
		for i := range 3 {
			s.replica(i).Get(project, from("203.0.113.7")).Expect(200)
		}
		refusal := s.b.Get(project, from("203.0.113.7"))
		requireProblem(t, refusal, 429)
		requireLeft(t, time.Minute, retryAfter(t, refusal))
		require.Equal(t, 3, s.api.Calls(projectapi.GetProject))

		logs := s.b.AwaitLogs(1, sluicetest.Log{"trace_id": refusal.Header.Get("X-Trace-Id")})
		require.Len(t, logs, 1)
		require.Equal(t, "request refused", logs[0]["msg"])
		require.Equal(t, "DEBUG", logs[0]["level"])

		s.b.Get(project, from("203.0.113.8")).Expect(200)
		for i := range 4 {
			s.replica(i).Get("/v3/api-docs", from("203.0.113.7")).Expect(200)
			s.replica(i).Get("/swagger-ui/index.html", from("203.0.113.7")).Expect(200)
		}
	})
}

func TestRetryPassesAfterRetryAfter(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "1/s")
		var refusal sluicetest.Answer
		sluicetest.Eventually(t, "a request was refused", func() bool {
			refusal = s.a.Get(project)
			return refusal.Status == 429
		})
		require.Equal(t, time.Second, retryAfter(t, refusal))
		time.Sleep(time.Second)
		s.a.Get(project).Expect(200)
	})
}

func TestExactlyTheLimitPassesOfParallelRequests(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "40/m")
		answers := sluicetest.Together(t, 200, func(i int) (sluicetest.Answer, error) {
			return s.replica(i).Try("GET", project, "")
		})
		require.Equal(t, map[int]int{200: 40, 429: 160}, sluicetest.Statuses(answers))
		require.Equal(t, 40, s.api.Calls(projectapi.GetProject))
	})
}

func TestRequestThatOneLimitRefusesIsChargedToNoOther(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "3/m", "5/m", "1/m")
		s.a.Post(syncKnown).Expect(202)
		for i := range 4 {
			s.replica(i).Post(syncKnown).Expect(429)
		}
		for i, status := range []int{200, 200, 429} {
			s.replica(i).Get(project).Expect(status)
		}
	})
}

func TestCacheHitsCountTowardALimit(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "3/m")
		for _, status := range []int{200, 200, 200, 429} {
			s.a.Get(lookUpKnown).Expect(status)
		}
		require.Equal(t, 1, s.api.Calls(projectapi.LookUpProject))
	})
}
