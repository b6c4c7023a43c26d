// Package test checks the built binary end to end, against real Redis servers.
package test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/internal/redistest"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const (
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

// awaitHit repeats a GET until the cache answers it. An entry may reach Redis after the answer that
// filled it has reached the client.
func awaitHit(t *testing.T, replica *sluicetest.Replica, target string, headers ...string) (answer sluicetest.Answer) {
	t.Helper()
	sluicetest.Eventually(t, target+" was cached", func() bool {
		answer = replica.Get(target, headers...)
		return answer.Hit()
	})
	return answer
}

func either(i int, even, odd *sluicetest.Replica) *sluicetest.Replica {
	if i%2 == 0 {
		return even
	}
	return odd
}

func from(client string) string { return "X-Forwarded-For: " + client }

// keys returns the time that each key of a kind, such as "entry", has left.
func keys(t *testing.T, redis *redistest.Server, kind string) map[string]time.Duration {
	t.Helper()
	names, err := redis.Client().Keys(t.Context(), "*").Result()
	require.NoError(t, err)
	const gone = -2
	ttls := map[string]time.Duration{}
	for _, name := range names {
		ttl, err := redis.Client().PTTL(t.Context(), name).Result()
		require.NoError(t, err)
		if ttl != gone && (kind == "" || strings.Contains(name, "v1:"+kind+":")) {
			ttls[name] = ttl
		}
	}
	return ttls
}

// requireLeft checks what is left of a lifetime that began during the test.
func requireLeft(t *testing.T, lifetime, left time.Duration) {
	t.Helper()
	require.LessOrEqual(t, left, lifetime)
	require.Greater(t, left, lifetime-15*time.Second)
}

// requireProblem checks one of Sluice's own answers.
func requireProblem(t *testing.T, answer sluicetest.Answer, status int) {
	t.Helper()
	answer.Expect(status)
	require.Equal(t, "application/problem+json", answer.Header.Get("Content-Type"))
	require.Regexp(t, "^[0-9a-f]{32}$", answer.Header.Get("X-Trace-Id"))
	var problem struct {
		Title  string
		Status int
	}
	require.NoError(t, json.Unmarshal([]byte(answer.Body), &problem))
	require.Equal(t, status, problem.Status)
	require.NotEmpty(t, problem.Title)
}
