package store

import (
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/redistest"
	"github.com/sluice-proxy/sluice/policy"
)

func open(t *testing.T, timeout time.Duration) (*Store, *redistest.Server) {
	t.Parallel()
	server := redistest.Start(t)
	config := policy.Redis{URL: server.URL(), Prefix: "t:", Timeout: timeout, Pause: 50 * time.Millisecond, Probe: true}
	s, err := New(config, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, server
}

func run(s *Store, command *Command) *Command { return s.Run(new(Batch), 0, command) }

func awaitResume(t *testing.T, s *Store) {
	require.Eventually(t, func() bool { return !run(s, NewCommand("ping")).Failed() }, 10*time.Second, 5*time.Millisecond)
}

func TestQueriesThatArriveDuringARoundTripShareTheNext(t *testing.T) {
	s, server := open(t, time.Minute)
	server.NeedsRealRedis("report blocked clients")
	var callers sync.WaitGroup
	callers.Go(func() { run(s, NewCommand("blpop", "gate", 0)) })
	require.Eventually(t, func() bool {
		return server.Client().InfoMap(t.Context()).Item("Clients", "blocked_clients") == "1"
	}, 10*time.Second, time.Millisecond)

	for i := range 100 {
		callers.Go(func() { assert.Equal(t, strconv.Itoa(i), run(s, NewCommand("echo", i)).Text()) })
	}
	queue := s.nodeOf(0).priority
	require.Eventually(t, func() bool {
		queue.mu.Lock()
		defer queue.mu.Unlock()
		return len(queue.waiting) == 100
	}, 10*time.Second, time.Millisecond)
	server.Client().LPush(t.Context(), "gate", "open")
	callers.Wait()

	assert.Equal(t, 2.0, testutil.ToFloat64(s.metrics.roundTrips))
}

func TestAScriptRunsOnceWhenRedisHasForgottenIt(t *testing.T) {
	s, server := open(t, time.Minute)
	script := NewScript("return redis.call('INCR', KEYS[1])")
	for want := range int64(3) {
		assert.Equal(t, want+1, run(s, script.Call(1, "n")).Val())
		server.Client().ScriptFlush(t.Context())
	}
}

func TestACallThatTimedOutIsNotRepeated(t *testing.T) {
	s, _ := open(t, 300*time.Millisecond)
	awaitResume(t, s)
	countThenStall := `redis.call('INCR', 'n')
		local function now() local t = redis.call('TIME') return t[1] + t[2] / 1e6 end
		local ending = now() + 0.6
		while now() < ending do end`
	assert.True(t, run(s, NewCommand("eval", countThenStall, 0)).Unanswered())
	awaitResume(t, s)
	assert.Equal(t, "1", run(s, NewCommand("get", "n")).Text())
}

func TestACommandsOwnErrorStartsNoPause(t *testing.T) {
	s, server := open(t, time.Minute)
	server.Client().LPush(t.Context(), "list", "x")
	wrongType := run(s, NewCommand("get", "list"))
	assert.True(t, wrongType.Failed())
	assert.False(t, wrongType.Unanswered())

	server.Client().ConfigSet(t.Context(), "maxmemory", "1")
	var batch Batch
	write := NewCommand("set", "entry", "x")
	s.AddBulk(&batch, 0, write)
	batch.Wait()
	assert.True(t, write.Failed())
	assert.False(t, s.nodeOf(0).paused.Load())
}

func TestRetriedCommandsArriveBeforeAnyLaterQuery(t *testing.T) {
	s, server := open(t, 5*time.Second)
	server.Stop()
	for range 3 {
		assert.True(t, run(s, NewCommand("incr", "n").RetryUntilSent(Invalidation, "same")).Unanswered())
	}
	server.Restart()
	awaitResume(t, s)
	// Equal commands are queued once, but one may have been queued while another was on its way.
	assert.Contains(t, []string{"1", "2"}, run(s, NewCommand("get", "n")).Text())
}

func TestARetriedCommandKeepsTheTextThatItBorrowed(t *testing.T) {
	s, server := open(t, 5*time.Second)
	server.Stop()
	value := Text("mine")
	require.True(t, run(s, NewCommand("set", "k", &value).RetryUntilSent(Record, "k")).Unanswered())
	copy(value, "next")
	server.Restart()
	awaitResume(t, s)
	assert.Equal(t, "mine", run(s, NewCommand("get", "k")).Text())
}

func TestTooManyInvalidationsAreReplacedInEveryGroup(t *testing.T) {
	s, server := open(t, 5*time.Second)
	s.OnOverflow(func(g Group) *Command {
		return NewCommand("sadd", "overflow", int(g)).RetryUntilSent(Invalidation, "overflow "+strconv.Itoa(int(g)))
	})
	server.Stop()
	for i := range 2 * retryCapacity[Invalidation] {
		run(s, NewCommand("sadd", "kept", i).RetryUntilSent(Invalidation, strconv.Itoa(i)))
	}
	server.Restart()
	awaitResume(t, s)
	assert.Equal(t, int64(s.Groups()), run(s, NewCommand("scard", "overflow")).Val())
	assert.GreaterOrEqual(t, run(s, NewCommand("scard", "kept")).Val(), int64(retryCapacity[Invalidation]))
}
