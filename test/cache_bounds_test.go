package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const (
	cacheRoom = 256 << 10
	floodBody = 4 << 10
	// floodSize requests bring four times what there is room for.
	floodSize = 4 * cacheRoom / floodBody
)

// flood returns the target and header of its nth request.
type flood func(n int) (target, header string)

var floods = map[string]flood{
	"urls":    func(n int) (string, string) { return fmt.Sprintf("/%d?size=%d", n, floodBody), "X-Nonce: 0" },
	"headers": func(n int) (string, string) { return fmt.Sprint("/?size=", floodBody), fmt.Sprint("X-Nonce: ", n) },
}

// send sends the whole flood and counts its hits. HEAD shows what is stored without adding to it.
func (f flood) send(replica *sluicetest.Replica, method string) (hits int) {
	for n := range floodSize {
		if target, header := f(n); replica.Do(method, target, "", header).Expect(200).Hit() {
			hits++
		}
	}
	return hits
}

func TestMemoryCacheHoldsUnderAFlood(t *testing.T) {
	t.Parallel()
	eachCase(t, floods, func(t *testing.T, f flood) {
		policy := fmt.Sprintf("%s\nmemory: {cache: %dB}\n", cacheEverything, cacheRoom)
		a, _ := sluicetest.Store{}.Start(t, policy, sluicetest.NewUpstream(t, answerAsQueried).URL)
		f.send(a, "GET")
		sluicetest.Eventually(t, "the entries fit", func() bool { return f.send(a, "HEAD")*floodBody <= cacheRoom })
		awaitHit(t, a, "/popular")
	})
}

func startWithSmallRedis(t *testing.T, ttl string) (store sluicetest.Store, a, b *sluicetest.Replica) {
	policy := fmt.Sprintf("%s\nredis:\n  url: ${REDIS_URL}\n  cache_size: %dB\n  %s\n",
		sluicetest.Edit(t, cacheEverything, "5m", ttl), cacheRoom, sluicetest.PatientRedis)
	store = sluicetest.RedisStore(t)
	a, b = store.Start(t, policy, sluicetest.NewUpstream(t, answerAsQueried).URL)
	return store, a, b
}

func TestRedisCacheSizeHoldsUnderAFlood(t *testing.T) {
	t.Parallel()
	eachCase(t, floods, func(t *testing.T, f flood) {
		store, a, b := startWithSmallRedis(t, "5m")
		awaitHit(t, a, "/popular")
		f.send(a, "GET")

		const sumOfSizes = `local sum = 0
			for _, key in ipairs(redis.call('KEYS', '*')) do sum = sum + redis.call('MEMORY', 'USAGE', key) end
			return sum`
		used, err := store.Redis.Client().Eval(t.Context(), sumOfSizes, nil).Int()
		require.NoError(t, err)
		require.InEpsilon(t, cacheRoom, used, 0.35, "Redis's allocator rounds sizes up")
		require.True(t, b.Get("/popular").Hit(), "what was stored stays")
	})
}

func TestFullRedisDoesNotSwitchTheCacheOffAfterAPurge(t *testing.T) {
	t.Parallel()
	_, a, _ := startWithSmallRedis(t, "5m")
	floods["headers"].send(a, "GET")
	a.Admin.Post("/purge?all=true").Expect(204)
	a.Get("/popular")
	require.True(t, a.Get("/popular").Hit())
}

func TestRoomInRedisComesBackWhenEntriesExpire(t *testing.T) {
	t.Parallel()
	eachCase(t, floods, func(t *testing.T, f flood) {
		_, a, b := startWithSmallRedis(t, "2s")
		f.send(a, "GET")
		n := floodSize
		sluicetest.Eventually(t, "new entries are shared again", func() bool {
			for range 8 {
				n++
				target, header := f(n)
				if a.Get(target, header); !b.Get(target, header).Hit() {
					return false
				}
			}
			return true
		})
	})
}
