package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestThreeLookupsMakeOneCall(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		first := s.a.Get(lookUpKnown).Expect(200)
		require.Equal(t, "sluice; fwd=miss; stored", first.Header.Get("Cache-Status"))
		require.JSONEq(t, `{"key":"ATLAS","name":"Atlas","description":"Maps and routing"}`, first.Body)

		for _, replica := range []*sluicetest.Replica{s.b, s.a} {
			hit := replica.Get(lookUpKnown).Expect(200)
			requireLeft(t, 5*time.Minute, hit.TTL())
			require.Equal(t, first.Body, hit.Body)
			require.Equal(t, "application/json", hit.Header.Get("Content-Type"))
			require.NotEmpty(t, hit.Header.Get("Age"))
			require.NotEqual(t, first.Header.Get("X-Trace-Id"), hit.Header.Get("X-Trace-Id"))
		}
		require.Equal(t, 1, s.api.Calls(projectapi.LookUpProject))
		require.Equal(t, 1, s.api.SDLC.Calls())
	})
}

func TestFiveLookupsOfAnUnknownProjectMakeOneCall(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.a.Get(lookUpUnknown).Expect(404)
		for i := 1; i < 5; i++ {
			requireLeft(t, 30*time.Second, s.replica(i).Get(lookUpUnknown).Expect(404).TTL())
		}
		require.Equal(t, 1, s.api.Calls(projectapi.LookUpProject))
	})
}

func TestCached404ExpiresAndThe200AfterItLivesLonger(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "404: 30s", "404: 1s")
		began := time.Now()
		s.a.Get(lookUpUnknown).Expect(404)
		s.api.SDLC.Put(projectapi.Details{Key: "BEACON"})

		sluicetest.Eventually(t, "the 404 expired", func() bool { return s.b.Get(lookUpUnknown).Status == 200 })
		require.GreaterOrEqual(t, time.Since(began), 990*time.Millisecond)
		requireLeft(t, 5*time.Minute, s.a.Get(lookUpUnknown).Expect(200).TTL())
		require.Equal(t, 2, s.api.Calls(projectapi.LookUpProject))
	})
}

func TestEntriesLiveInRedisAsLongAsTheirStatusSays(t *testing.T) {
	t.Parallel()
	for target, lifetime := range map[string]time.Duration{
		lookUpUnknown:            30 * time.Second,
		lookUpKnown:              5 * time.Minute,
		"/api/v2/sdlc-systems/1": 10 * time.Minute,
	} {
		t.Run(lifetime.String(), func(t *testing.T) {
			t.Parallel()
			store := sluicetest.RedisStore(t)
			awaitHit(t, startSite(t, store).a, target)
			awaitEntry(t, store.Redis)
			for _, left := range keys(t, store.Redis, "entry") {
				requireLeft(t, lifetime, left)
			}
		})
	}
}

func TestSyncReplacesACachedAnswerAtOnce(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		for _, project := range []struct {
			key, lookUp, sync string
			cached            int
		}{
			{"ATLAS", lookUpKnown, syncKnown, 200},
			{"BEACON", lookUpUnknown, syncUnknown, 404},
		} {
			awaitHit(t, s.a, project.lookUp).Expect(project.cached)
			awaitHit(t, s.b, project.lookUp).Expect(project.cached)
			s.api.SDLC.Put(projectapi.Details{Key: project.key, Name: "Before the sync"})
			s.a.Post(project.sync).Expect(202)
			require.Contains(t, s.b.Get(project.lookUp).Expect(200).Body, "Before the sync")
			require.Contains(t, s.a.Get(project.lookUp).Expect(200).Body, "Before the sync")

			// What was cached while the sync ran is dropped when it ends.
			s.api.SDLC.Put(projectapi.Details{Key: project.key, Name: "During the sync"})
			s.finishSync(t)
			require.Contains(t, s.a.Get(project.lookUp).Expect(200).Body, "During the sync")
			require.Contains(t, s.b.Get(project.lookUp).Expect(200).Body, "During the sync")
		}
	})
}

func TestCreatingAProjectReplacesItsCached404(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.api.SDLC.Put(projectapi.Details{Key: "COMET"})
		awaitHit(t, s.b, "/api/v2/projects/3/external").Expect(404)
		s.a.Do("POST", "/api/v2/projects", `{"externalId":"COMET"}`).Expect(201)
		s.b.Get("/api/v2/projects/3/external").Expect(200)
	})
}

func TestOnlyAnAcceptedWriteToTheSameProjectInvalidates(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		awaitHit(t, s.b, lookUpKnown)
		s.a.Do("PATCH", "/api/v2/projects/2", `{"name":"Another"}`).Expect(200)
		s.a.Do("PATCH", "/api/v2/projects/1", `{"name":"Refused"}`, `If-Match: "stale"`).Expect(412)
		require.True(t, s.b.Get(lookUpKnown).Hit())

		s.a.Do("PATCH", "/api/v2/projects/001", `{"externalId":"GONE"}`).Expect(200)
		s.b.Get(lookUpKnown).Expect(404)
	})
}

func TestFailedLookupsAreNotStored(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.api.SDLC.FailWith(500)
		require.Contains(t, s.a.Get(lookUpKnown).Expect(502).Header.Get("Cache-Status"), "sluice; fwd=miss; detail=")
		s.api.SDLC.FailWith(503)
		require.Equal(t, "5", s.a.Get(lookUpKnown).Expect(503).Header.Get("Retry-After"))
		s.api.SDLC.FailWith(0)
		s.a.Get(lookUpKnown).Expect(200)
	})
}

func TestAnOddSpellings404DoesNotReplaceTheRealAnswer(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.a.Get("/api/v2/projects/1/EXTERNAL").Expect(404)
		s.b.Get(lookUpKnown).Expect(200)
	})
}
