package test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestAdminListenerServesProbesAndMetrics(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "3/m")
		s.a.Admin.Get("/healthz").Expect(200)
		s.a.Admin.Get("/readyz").Expect(200)
		for _, status := range []int{200, 200, 200, 429} {
			s.a.Get(lookUpKnown).Expect(status)
		}

		// A request may be counted just after it is answered.
		const requests = "sluice_requests_total"
		sluicetest.Eventually(t, "the requests were counted", func() bool { return s.a.Metric(requests) == 4 })
		route := `route="GET /api/v2/projects/{id:int}/external"`
		require.InDelta(t, 3, s.a.Metric(requests, `server="api"`, route, `code="200"`), 0)
		require.InDelta(t, 1, s.a.Metric(requests, `server="api"`, route, `code="429"`), 0)
		require.Equal(t, store.Redis != nil, s.a.Metric("sluice_redis_round_trips_total") > 0)
		require.Greater(t, s.a.RSS(), 1<<20)
	})
}

func TestAdminPathsOnAServerBelongToItsUpstream(t *testing.T) {
	t.Parallel()
	s := startSite(t, sluicetest.Store{})
	s.a.Post(syncKnown).Expect(202)
	s.a.Get("/metrics").Expect(404)
	s.a.Do("DELETE", "/locks/"+s.api.Syncs()[0].Token, "").Expect(404)
	require.Equal(t, 2, s.api.Calls(""))
	s.a.Post(syncKnown).Expect(409)
}
