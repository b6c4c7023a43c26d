package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const (
	project       = "/api/v2/projects/1"
	lookUpKnown   = "/api/v2/projects/1/external"
	lookUpUnknown = "/api/v2/projects/2/external"
	syncKnown     = "/api/v2/projects/1/sync"
	syncUnknown   = "/api/v2/projects/2/sync"

	prefix    = "resourceapi:"
	queueSize = 2
)

// site is the reference policy in front of the project API. A sync runs until the test finishes
// it, and then frees its lock through b.
type site struct {
	a, b *sluicetest.Replica
	api  *projectapi.Server
}

func startSite(t *testing.T, store sluicetest.Store, edits ...string) site {
	t.Helper()
	addr := testenv.FreeAddr(t)
	a, b := store.Start(t, sluicetest.Reference(t, edits...), "http://"+addr)
	api, err := projectapi.Start(projectapi.Config{Addr: addr, AdminURL: b.Admin.URL, SyncTime: time.Hour, QueueSize: queueSize})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, api.Close()) })
	return site{a: a, b: b, api: api}
}

// replica alternates between the two.
func (s site) replica(i int) *sluicetest.Replica { return either(i, s.a, s.b) }

// finishSync ends the oldest sync under way.
func (s site) finishSync(t *testing.T) {
	t.Helper()
	syncs := s.api.Syncs()
	require.NotEmpty(t, syncs)
	require.NoError(t, syncs[0].Finish(t.Context()))
}
