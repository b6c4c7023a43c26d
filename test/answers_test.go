package test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestTraceIDIsTheCallersOrANewOne(t *testing.T) {
	t.Parallel()
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	upstream := sluicetest.NewUpstream(t, nil)
	replica := sluicetest.Start(t, cacheEverything, sluicetest.Env{"UPSTREAM": upstream.URL})

	made := replica.Get("/page").Header.Get("X-Trace-Id")
	require.Regexp(t, "^[0-9a-f]{32}$", made)
	require.Regexp(t, "^00-"+made+"-[0-9a-f]{16}-0[01]$", upstream.Requests()[0].Header.Get("Traceparent"))

	for _, header := range []string{
		"Traceparent: 00-" + id + "-00f067aa0ba902b7-01",
		"B3: " + id + "-00f067aa0ba902b7-1",
		"X-B3-TraceId: " + id,
	} {
		hit := replica.Get("/page", header)
		require.True(t, hit.Hit(), header)
		require.Equal(t, []string{id}, hit.Header.Values("X-Trace-Id"), header)
	}
}

func TestUpstreamsTraceIDIsKeptButNeverStored(t *testing.T) {
	t.Parallel()
	upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("X-Trace-Id", "upstream") })
	replica := sluicetest.Start(t, cacheEverything, sluicetest.Env{"UPSTREAM": upstream.URL})
	require.Equal(t, []string{"upstream"}, replica.Get("/page").Header.Values("X-Trace-Id"))
	require.NotContains(t, awaitHit(t, replica, "/page").Header.Values("X-Trace-Id"), "upstream")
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
