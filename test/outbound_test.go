package test

import (
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples"
	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const sdlcProjects = "/rest/api/2/project/"

// sdlcCaller is a project API that calls one SDLC system through examples/outbound.yaml.
type sdlcCaller struct {
	*sluicetest.Client
	api *projectapi.Server
	// sluice calls the system as the API does: through a balancer that takes the replicas in turn.
	sluice *sluicetest.Client
}

func startOutbound(t *testing.T, store sluicetest.Store, edits ...string) (tracker, archive sdlcCaller) {
	t.Helper()
	trackerAddr, archiveAddr := testenv.FreeAddr(t), testenv.FreeAddr(t)
	policy := sluicetest.Edit(t, examples.Outbound, append([]string{
		"127.0.0.1:9902", "${ADMIN_LISTEN}",
		"127.0.0.1:8091", "${LISTEN}", "127.0.0.1:8082", trackerAddr,
		"127.0.0.1:8092", "${ARCHIVE}", "127.0.0.1:8083", archiveAddr,
		"\nredis:\n", "\nredis:\n  " + sluicetest.PatientRedis + "\n",
	}, edits...)...)
	redisURLs := []string{"memory"}
	if store.Redis != nil {
		redisURLs = []string{store.Redis.URL(), store.Redis.URL()}
	}
	var toTracker, toArchive []string
	for _, url := range redisURLs {
		replica := sluicetest.Start(t, policy, sluicetest.Env{"REDIS_URL": url, "ARCHIVE": testenv.FreeAddr(t)})
		toTracker, toArchive = append(toTracker, replica.Addr), append(toArchive, replica.Env["ARCHIVE"])
	}
	return startSDLCCaller(t, trackerAddr, toTracker), startSDLCCaller(t, archiveAddr, toArchive)
}

func startSDLCCaller(t *testing.T, system string, replicas []string) sdlcCaller {
	t.Helper()
	var turn atomic.Int64
	balancer := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", replicas[int(turn.Add(1))%len(replicas)]
	}})
	t.Cleanup(balancer.Close)
	addr := testenv.FreeAddr(t)
	api, err := projectapi.Start(projectapi.Config{Addr: addr, SDLCAddr: system, SDLCURL: balancer.URL, SyncTime: time.Hour})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, api.Close()) })
	return sdlcCaller{sluicetest.NewClient(t, addr), api, sluicetest.NewClient(t, balancer.Listener.Addr().String())}
}

// newLookups creates projects that the system does not know, and returns their lookups' paths.
func (c sdlcCaller) newLookups(n int) (paths []string) {
	for i := range n {
		created := c.Do("POST", "/api/v2/projects", fmt.Sprintf(`{"externalId":"P%d"}`, i)).Expect(201)
		paths = append(paths, created.Header.Get("Location")+"/external")
	}
	return paths
}

func TestOutboundCallsWaitAndThenGet503(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		tracker, _ := startOutbound(t, store)
		lookups, began := tracker.newLookups(100), time.Now()
		statuses := sluicetest.Statuses(sluicetest.Together(t, len(lookups), func(i int) (sluicetest.Answer, error) {
			return tracker.Try("GET", lookups[i], "")
		}))
		seconds, calls := int(time.Since(began).Seconds())+1, tracker.api.SDLC.Calls()
		require.Equal(t, map[int]int{404: calls, 503: len(lookups) - calls}, statuses)
		require.GreaterOrEqual(t, calls, 20, "ten pass at once, and ten wait")
		require.LessOrEqual(t, calls, 10*seconds)
	})
}

func TestOutboundBudgetIsForEachSystemAndOnlyForMisses(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		tracker, archive := startOutbound(t, store, "10/s", "10/h") // so that no permit comes back
		for range 20 {
			tracker.Get(lookUpKnown).Expect(200)
		}
		lookups := tracker.newLookups(10)
		for _, path := range lookups[:9] {
			tracker.Get(path).Expect(404)
		}
		tracker.Get(lookups[9]).Expect(503)
		refusal := tracker.sluice.Get(sdlcProjects + "P9")
		requireProblem(t, refusal, 503)
		require.Positive(t, retryAfter(t, refusal))
		tracker.Get(lookUpKnown).Expect(200)
		require.Equal(t, 10, tracker.api.SDLC.Calls())

		archive.Get(lookUpKnown).Expect(200)
		require.Equal(t, 1, archive.api.SDLC.Calls())
	})
}

func TestOutboundLookupsAreCachedBySystemAndID(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		tracker, archive := startOutbound(t, store)
		archive.api.SDLC.Put(projectapi.Details{Key: "ATLAS", Name: "Old atlas"})
		for range 4 {
			require.Contains(t, tracker.Get(lookUpKnown).Expect(200).Body, "Maps and routing")
			require.Contains(t, archive.Get(lookUpKnown).Expect(200).Body, "Old atlas")
			tracker.Get(lookUpUnknown).Expect(404)
		}
		asTheAPI := []string{"Accept-Encoding: gzip", "User-Agent: Go-http-client/1.1"}
		requireLeft(t, 5*time.Minute, tracker.sluice.Get(sdlcProjects+"ATLAS", asTheAPI...).TTL())
		requireLeft(t, 30*time.Second, tracker.sluice.Get(sdlcProjects+"BEACON", asTheAPI...).TTL())
		require.Equal(t, 2, tracker.api.SDLC.Calls())
		require.Equal(t, 1, archive.api.SDLC.Calls())
	})
}

func TestOutboundSyncRefreshesTheCache(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		tracker, _ := startOutbound(t, store)
		tracker.Get(lookUpKnown).Expect(200)
		for syncs := 1; syncs <= 5; syncs++ {
			name := fmt.Sprint("Atlas ", syncs)
			tracker.api.SDLC.Put(projectapi.Details{Key: "ATLAS", Name: name})
			require.NotContains(t, tracker.Get(lookUpKnown).Body, name)

			tracker.Post(syncKnown).Expect(202)
			require.NoError(t, tracker.api.Syncs()[0].Finish(t.Context()))
			require.Contains(t, tracker.Get("/api/v2/projects/1").Body, name)
			for range 2 {
				require.Contains(t, tracker.Get(lookUpKnown).Body, name)
			}
			require.Equal(t, 1+syncs, tracker.api.SDLC.Calls())
		}
	})
}
