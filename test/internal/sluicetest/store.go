package sluicetest

import (
	"testing"

	"github.com/sluice-proxy/sluice/internal/redistest"
)

// Store is where replicas keep their state. The zero value is memory.
type Store struct {
	// Redis is nil for memory.
	Redis *redistest.Server
}

// RedisStore starts a Redis for one test.
func RedisStore(t testing.TB) Store {
	t.Helper()
	return Store{Redis: redistest.Start(t)}
}

// EachStore runs a test from memory and on Redis, as parallel subtests.
func EachStore(t *testing.T, test func(t *testing.T, store Store)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		test(t, Store{})
	})
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		test(t, RedisStore(t))
	})
}

// Start runs a policy with upstream as ${UPSTREAM}. On Redis a and b are two replicas. From memory,
// which replicas cannot share, they are the same one.
func (s Store) Start(t testing.TB, policy, upstream string) (a, b *Replica) {
	t.Helper()
	env := Env{"UPSTREAM": upstream}
	if s.Redis == nil {
		a = Start(t, policy, env)
		return a, a
	}
	env["REDIS_URL"] = s.Redis.URL()
	return Start(t, policy, env), Start(t, policy, env)
}
