package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/redistest"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// onFailureRoutes has a limit, a concurrent limit and a lock, each with the further setting.
func onFailureRoutes(setting string) string {
	return strings.ReplaceAll(`- {match: "/rate/{id}", limits: [{name: rate, key: "{id}", rate: 1/h SETTING}]}
- {match: [/held, /next], limits: [{name: streams, concurrent: 1 SETTING}]}
- {match: "POST /job/{id}", lock: {key: "{id}", hold_on: [200] SETTING}}
- {match: GET /pages/*, cache: {ttl: {200: 1h}}}`, " SETTING", setting)
}

func requireUnchecked(t *testing.T, answer sluicetest.Answer) {
	t.Helper()
	requireProblem(t, answer, 503)
	require.Equal(t, "1", answer.Header.Get("Retry-After"))
}

// whileRedisIsAway checks each choice of on_failure on two replicas of onFailureRoutes.
var whileRedisIsAway = map[string]func(t *testing.T, a, b *sluicetest.Replica, upstream *sluicetest.Upstream){
	"allow": func(t *testing.T, a, _ *sluicetest.Replica, _ *sluicetest.Upstream) {
		for range 2 {
			a.Get("/rate/1").Expect(200)
			a.Post("/job/1").Expect(200)
			holdPermit(t, a)
		}
	},
	"local": func(t *testing.T, a, b *sluicetest.Replica, upstream *sluicetest.Upstream) {
		for _, replica := range []*sluicetest.Replica{a, b} {
			replica.Get("/rate/1").Expect(200)
			replica.Get("/rate/1").Expect(429)

			replica.Post("/job/1").Expect(200)
			replica.Post("/job/1").Expect(409)
			replica.Admin.Do("DELETE", (&job{Request: lastRequest(upstream)}).lockPath(), "").Expect(204)
			replica.Post("/job/1").Expect(200)

			stream := holdPermit(t, replica)
			replica.Get("/next").Expect(429)
			require.NoError(t, stream.Close())
			sluicetest.Eventually(t, "the permit came back", func() bool { return replica.Get("/next").Status == 200 })
		}
	},
	"deny": func(t *testing.T, a, _ *sluicetest.Replica, upstream *sluicetest.Upstream) {
		requireUnchecked(t, a.Get("/rate/1"))
		requireUnchecked(t, a.Get("/next"))
		requireUnchecked(t, a.Post("/job/1"))
		require.Zero(t, upstream.Calls())
	},
}

func TestOnFailureForAllAndForOneLimitOrLock(t *testing.T) {
	t.Parallel()
	for choice, other := range map[string]string{"allow": "deny", "local": "allow", "deny": "local"} {
		for scope, policy := range map[string]string{
			"all": withRedisSettings(onFailureRoutes(""), "url: ${REDIS_URL}", "on_failure: "+choice),
			"own": withRedisSettings(onFailureRoutes(", on_failure: "+choice), "url: ${REDIS_URL}", "on_failure: "+other),
		} {
			t.Run(choice+" "+scope, func(t *testing.T) {
				t.Parallel()
				store, upstream := sluicetest.RedisStore(t), sluicetest.NewUpstream(t, streamOrAnswer)
				a, b := store.Start(t, policy, upstream.URL)
				store.Redis.Stop()

				whileRedisIsAway[choice](t, a, b, upstream)
				for range 2 {
					require.False(t, a.Get("/pages/1").Expect(200).Hit(), "a route with no limit or lock is served, uncached")
				}
			})
		}
	}
}

func TestARequestThatOneLimitDeniesIsNotChargedLocally(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	replica := startWithRedisSettings(t, `- {match: /*, limits: [{name: all, rate: 1/h, on_failure: local}]}
- {match: /strict, limits: [{name: strict, rate: 1/h, on_failure: deny}]}`, "url: "+server.URL())
	server.Stop()

	requireUnchecked(t, replica.Get("/strict"))
	replica.Get("/other").Expect(200)
	replica.Get("/other").Expect(429)
}

func TestOnFailureDecidesNewKeysWhenMemoryIsFull(t *testing.T) {
	t.Parallel()
	for choice, status := range map[string]int{"allow": 200, "local": 503, "deny": 503} {
		t.Run(choice, func(t *testing.T) {
			t.Parallel()
			replica := sluicetest.Start(t, withRedisSettings(onFailureRoutes(""), "on_failure: "+choice)+"memory: {limit_keys: 1}\n",
				sluicetest.Env{"UPSTREAM": sluicetest.NewUpstream(t, nil).URL})
			replica.Get("/rate/1").Expect(200)
			replica.Post("/job/1").Expect(200)

			for range 2 {
				replica.Get("/rate/2").Expect(status)
				replica.Post("/job/2").Expect(status)
			}
			replica.Get("/rate/1").Expect(429)
			replica.Post("/job/1").Expect(409)
		})
	}
}

// cutOff is two replicas, of which a can lose Redis while b keeps it, and Redis its data.
type cutOff struct {
	t        *testing.T
	a, b     *sluicetest.Replica
	redis    *redistest.Server
	upstream *sluicetest.Upstream
}

func startCutOff(t *testing.T, routes string, handler http.HandlerFunc) cutOff {
	t.Helper()
	c := cutOff{t: t, redis: redistest.Start(t), upstream: sluicetest.NewUpstream(t, handler)}
	addDocumentedUser(t, c.redis)
	start := func(url string) *sluicetest.Replica {
		return sluicetest.Start(t, withRedisSettings(routes, "url: "+url, "pause: 100ms"), sluicetest.Env{"UPSTREAM": c.upstream.URL})
	}
	c.a, c.b = start(urlWithUser(c.redis, aclPassword)), start(c.redis.URL())
	return c
}

func (c cutOff) begin() {
	c.t.Helper()
	require.NoError(c.t, c.redis.Client().ACLSetUser(c.t.Context(), "sluice", "off").Err())
	require.NoError(c.t, c.redis.Client().ClientKillByFilter(c.t.Context(), "user", "sluice").Err())
}

// end sends no request, as catching up must need none.
func (c cutOff) end() {
	c.t.Helper()
	c.a.AwaitLogs(1, warning)
	require.NoError(c.t, c.redis.Client().ACLSetUser(c.t.Context(), "sluice", "on").Err())
	c.a.AwaitLogs(1, sluicetest.Log{"msg": "Redis answers again"})
}

func (c cutOff) cache(targets ...string) {
	c.t.Helper()
	for _, target := range targets {
		awaitHit(c.t, c.b, target)
	}
}

func TestMissedInvalidationsAreSentWhenThePauseEnds(t *testing.T) {
	t.Parallel()
	c := startCutOff(t, onFailureRoutes(""), nil)
	c.cache("/pages/written", "/pages/other")

	c.begin()
	c.a.Post("/pages/written").Expect(200)
	require.True(t, c.b.Get("/pages/written").Hit(), "the invalidation has not reached Redis")
	c.end()

	require.False(t, c.b.Get("/pages/written").Hit())
	require.True(t, c.b.Get("/pages/other").Hit())
}

func TestMissedLockReleasesAreSentWhenThePauseEnds(t *testing.T) {
	t.Parallel()
	c := startCutOff(t, onFailureRoutes(""), nil)
	c.a.Post("/job/ended").Expect(200)
	lock := (&job{Request: lastRequest(c.upstream)}).lockPath()
	c.a.Post("/job/running").Expect(200)

	c.begin()
	c.a.Admin.Do("DELETE", lock, "").Expect(204)
	c.b.Post("/job/ended").Expect(409)
	c.end()

	c.b.Post("/job/ended").Expect(200)
	c.b.Post("/job/running").Expect(409)
}

func TestWhatARequestHeldIsGivenBackWhenThePauseEnds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setting string
		refusal int
	}{
		"permit": {"limits: [{name: streams, concurrent: 1}]", 429},
		"lock":   {"lock: {key: stream}", 409},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			finish := make(chan struct{})
			s := startCutOff(t, "- {match: /*, "+c.setting+"}", func(_ http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/slow" {
					select {
					case <-finish:
					case <-t.Context().Done():
					}
				}
			})
			slow := beginGet(t, s.a, "/slow")
			sluicetest.Eventually(t, "the request arrived", func() bool { return s.upstream.Calls() == 1 })

			s.begin()
			close(finish)
			requireStatusOn(t, slow, 200)
			s.b.Get("/next").Expect(c.refusal)
			s.end()

			s.b.Get("/next").Expect(200)
		})
	}
}

func TestAnOverflowedBacklogInvalidatesTheWholeCache(t *testing.T) {
	t.Parallel()
	const backlog, tagsPerWrite = 10_000, 50
	tags := make([]string, tagsPerWrite)
	for i := range tags {
		tags[i] = fmt.Sprintf(`"tag%d-{id}"`, i)
	}
	c := startCutOff(t, onFailureRoutes("")+"\n- {match: \"POST /write/{id}\", invalidate: ["+strings.Join(tags, ", ")+"]}", nil)
	pages := []string{"/pages/1", "/pages/2", "/pages/3", "/pages/4", "/pages/5", "/pages/6"}
	c.cache(pages...)

	c.begin()
	for id := range backlog/tagsPerWrite + 1 {
		c.a.Post(fmt.Sprint("/write/", id)).Expect(200)
	}
	require.True(t, c.b.Get(pages[0]).Hit())
	c.end()

	for _, page := range pages {
		require.False(t, c.b.Get(page).Hit(), page)
	}
	c.cache(pages[0])
}
