package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/adminapi"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// startReadme serves the README's policy, from memory as it does by default. Its upstream knows
// projects 1 and 2, and accepts every sync.
func startReadme(t *testing.T) (*sluicetest.Replica, *sluicetest.Upstream) {
	t.Helper()
	policy := captures(t, "(?s)```yaml\n(# policy.yaml\n.*?)```", readFile(t, "../README.md"))[0]
	api := http.NewServeMux()
	api.Handle("GET /api/projects/1", saying("one"))
	api.Handle("GET /api/projects/2", saying("two"))
	api.HandleFunc("POST /api/projects/{id}/sync", accepting)
	upstream := sluicetest.NewUpstream(t, api.ServeHTTP)
	policy = sluicetest.Readdress(t, policy) + "admin:\n  listen: ${ADMIN_LISTEN}\n"
	return sluicetest.StartFile(t, sluicetest.WritePolicy(t, policy), sluicetest.Env{"UPSTREAM": upstream.URL, "REDIS_URL": ""}), upstream
}

func TestReadmePolicyDoesWhatItSays(t *testing.T) {
	t.Parallel()
	eachCase(t, map[string]readmeCheck{"limit": checkReadmeLimit, "cache": checkReadmeCache, "lock": checkReadmeLock},
		func(t *testing.T, check readmeCheck) {
			replica, upstream := startReadme(t)
			check(t, replica, upstream)
		})
}

type readmeCheck func(*testing.T, *sluicetest.Replica, *sluicetest.Upstream)

// checkReadmeLimit claims a new address in each request, which no trusted proxy vouches for.
func checkReadmeLimit(t *testing.T, replica *sluicetest.Replica, upstream *sluicetest.Upstream) {
	const rate = 100
	began := time.Now()
	var answers []sluicetest.Answer
	sluicetest.Eventually(t, "a request was refused", func() bool {
		answers = append(answers, sluicetest.Together(t, 2*rate, func(i int) (sluicetest.Answer, error) {
			return replica.Try("GET", "/api/unknown", "", from(fmt.Sprint("203.0.113.", i)))
		})...)
		return sluicetest.Statuses(answers)[429] > 0
	})
	seconds, passed := int(time.Since(began).Seconds())+1, upstream.Calls()
	require.Equal(t, map[int]int{404: passed, 429: len(answers) - passed}, sluicetest.Statuses(answers))
	require.GreaterOrEqual(t, passed, rate)
	require.LessOrEqual(t, passed, rate*seconds)
	require.Equal(t, `"client";q=100;w=1`, answers[0].Header.Get("RateLimit-Policy"))
	require.Empty(t, replica.Get("/outside").Expect(404).Header.Get("RateLimit-Policy"))
}

func checkReadmeCache(t *testing.T, replica *sluicetest.Replica, upstream *sluicetest.Upstream) {
	for _, target := range []string{"/api/projects/1", "/api/projects/2", "/api/projects/3"} {
		require.False(t, replica.Get(target).Hit(), target)
	}
	hit := replica.Get("/api/projects/1").Expect(200)
	require.Equal(t, "one", hit.Body)
	requireLeft(t, 5*time.Minute, hit.TTL())
	requireLeft(t, 30*time.Second, replica.Get("/api/projects/3").Expect(404).TTL())
	require.Equal(t, 3, upstream.Calls())
	require.False(t, replica.Get("/api/projects/1", "Authorization: Bearer another").Expect(200).Hit())

	replica.Post("/api/projects/1/sync").Expect(202)
	require.False(t, replica.Get("/api/projects/1").Expect(200).Hit())
	require.True(t, replica.Get("/api/projects/2").Expect(200).Hit())
}

func checkReadmeLock(t *testing.T, replica *sluicetest.Replica, upstream *sluicetest.Upstream) {
	replica.Post("/api/projects/1/sync").Expect(202)
	for _, spelling := range []string{"/api/projects/1/sync", "/API//projects/001/sync/"} {
		requireProblem(t, replica.Post(spelling), 409)
	}
	require.Equal(t, 1, upstream.Calls())
	held := printedJSON[adminapi.Locks](operatorOf(t, replica), "locks").Locks
	require.Len(t, held, 1)
	require.Equal(t, "sync:1", held[0].Key)
	require.EqualValues(t, 60, held[0].LeaseSeconds)
	replica.Post("/api/projects/2/sync").Expect(202)

	replica.Admin.Do("DELETE", lockPathOf(upstream.Requests()[0]), "").Expect(204)
	replica.Post("/api/projects/1/sync").Expect(202)
}
