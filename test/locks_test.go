package test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestSecondSyncGets409UnderAnySpelling(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.a.Post(syncKnown).Expect(202)
		for target, status := range map[string]int{
			syncKnown:                          409,
			syncKnown + "/":                    409,
			syncKnown + "?again=1":             409,
			"/API/V2/Projects/1/SYNC":          409,
			"//api//v2/projects//1/sync":       409,
			"/api/v2/projects/001/sync":        409,
			"/api/v2/projects/+1/sync":         409,
			"/api/v2/projects/%2B1/sync":       409,
			"/%61pi/v2/projects/%31/%73ync":    409,
			"/api/v2/projects/1;a=b/sync;c":    409,
			"/api/v2/projects/0x1/sync":        400,
			"/api/v2/projects/1.0/sync":        400,
			"/api/v2/projects/1/./sync":        400,
			"/api/v2/projects/2/../1/sync":     400,
			"/api/v2/projects/2/%2e%2E/1/sync": 400,
		} {
			requireProblem(t, s.a.Post(target), status)
			requireProblem(t, s.b.Post(target), status)
		}
		absolute := wireHead("POST http://" + sluicetest.Host + syncKnown)
		requireProblem(t, s.b.Raw(absolute), 409)
		require.Equal(t, 1, s.api.Calls(projectapi.SyncProject))
		require.Zero(t, s.api.Calls(""))

		s.b.Post(syncUnknown).Expect(202)
	})
}

func TestOneOfManyParallelSyncsReachesTheAPI(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "rate: 5/m", "rate: 50/m")
		answers := sluicetest.Together(t, 20, func(i int) (sluicetest.Answer, error) {
			return s.replica(i).Try("POST", syncKnown, "")
		})
		require.Equal(t, map[int]int{202: 1, 409: 19}, sluicetest.Statuses(answers))
		require.Equal(t, 1, s.api.Calls(projectapi.SyncProject))
	})
}

func TestLockIsFreeAsSoonAsTheSyncHasEnded(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		for i := range 2 {
			s.replica(i).Post(syncKnown).Expect(202)
			s.replica(i + 1).Post(syncKnown).Expect(409)
			s.finishSync(t)
		}
		s.a.Post(syncKnown).Expect(202)
	})
}

func TestLockIsFreeAtOnceWhenTheAPIRejectsTheSync(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		for i := range 2 {
			s.replica(i).Post("/api/v2/projects/3/sync").Expect(404)
		}

		s.a.Do("POST", "/api/v2/projects", `{"externalId":"COMET"}`).Expect(201)
		s.a.Post(syncKnown).Expect(202)
		s.a.Post(syncUnknown).Expect(202)
		require.Len(t, s.api.Syncs(), queueSize)
		for i := range 2 {
			require.Equal(t, "5", s.replica(i).Post("/api/v2/projects/3/sync").Expect(503).Header.Get("Retry-After"))
		}
		s.finishSync(t)
		s.a.Post("/api/v2/projects/3/sync").Expect(202)
	})
}

func TestAbandonedLockEndsWithItsLease(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "lease: 60s", "lease: 1s")
		began := time.Now()
		s.a.Post(syncKnown).Expect(202)
		s.api.Syncs()[0].Abandon()

		sluicetest.Eventually(t, "the lease ran out", func() bool { return s.b.Post(syncKnown).Status == 202 })
		require.GreaterOrEqual(t, time.Since(began), 990*time.Millisecond)
		require.Equal(t, 2, s.api.Calls(projectapi.SyncProject))
	})
}

func TestLateHolderCannotFreeTheNextHoldersLock(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		// Two routes share the lock, so that only the first holder's lease is short.
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
		a, b := store.Start(t, sluicetest.Routes(
			"- {match: POST /short, lock: {key: job, lease: 1s}}\n"+
				"- {match: POST /long, lock: {key: job, lease: 5m}}"), upstream.URL)
		a.Post("/short").Expect(202)
		sluicetest.Eventually(t, "the lease ran out", func() bool { return b.Post("/long").Status == 202 })
		late := lockPathOf(upstream.Requests()[0])
		current := lockPathOf(upstream.Requests()[1])

		a.Admin.Do("DELETE", late, "").Expect(404)
		a.Post("/long").Expect(409)

		a.Admin.Do("DELETE", current, "").Expect(204)
		a.Post("/long").Expect(202)
	})
}

func TestSixthSyncInAMinuteGets429(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		for i := range 5 {
			s.replica(i).Post(syncKnown, from(fmt.Sprint("203.0.113.", i))).Expect(202)
			s.finishSync(t)
		}
		for i := range 2 {
			refusal := s.replica(i).Post(syncKnown)
			requireProblem(t, refusal, 429)
			requireLeft(t, time.Minute, retryAfter(t, refusal))
		}
		require.Equal(t, 5, s.api.Calls(projectapi.SyncProject))
		s.a.Post(syncUnknown).Expect(202)
	})
}

func TestRefusedSyncsAreRefunded(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.a.Post(syncKnown).Expect(202)
		for i := range 7 {
			s.replica(i).Post(syncKnown).Expect(409)
			s.replica(i).Post("/api/v2/projects/9/sync").Expect(404)
		}
		s.finishSync(t)
		s.b.Post(syncKnown).Expect(202)
	})
}

func TestTokenComesFromSluiceAndReachesOnlyTheUpstream(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Sluice-Lock-Token"] = r.Header["Sluice-Lock-Token"]
			w.WriteHeader(http.StatusAccepted)
		})
		a, b := store.Start(t, sluicetest.Routes("- {match: POST /job, lock: {key: job}}"), upstream.URL)
		accepted := a.Post("/job", "Sluice-Lock-Token: chosen").Expect(202)
		refused := b.Post("/job").Expect(409)
		a.Post("/unlocked", "Sluice-Lock-Token: chosen").Expect(202)

		tokens := upstream.Requests()[0].Header.Values("Sluice-Lock-Token")
		require.Len(t, tokens, 1)
		require.Empty(t, upstream.Requests()[1].Header.Values("Sluice-Lock-Token"))
		b.Admin.Do("DELETE", "/locks/chosen", "").Expect(404)
		b.Admin.Do("DELETE", "/locks/"+tokens[0], "").Expect(204)
		require.NotContains(t, fmt.Sprint(accepted.Header, refused.Header, refused.Body, a.Output(), b.Output()), tokens[0])
	})
}

func TestUnreachableUpstreamGets502AndHoldsNoLock(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		a, b := store.Start(t, sluicetest.Reference(t), "http://"+testenv.FreeAddr(t))
		requireProblem(t, a.Get(lookUpKnown), 502)
		requireProblem(t, a.Post(syncKnown), 502)
		requireProblem(t, b.Post(syncKnown), 502)
	})
}
