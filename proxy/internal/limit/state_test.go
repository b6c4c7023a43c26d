package limit

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

const maxStateSize = 4096

func TestMillionADayStaysSmall(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	rule := w.Prepare(perPeriod(policy.Sliding, 1_000_000, 24*time.Hour), 0)
	for range 1000 {
		w.now += 120 * second
		require.True(t, w.admits(t, rule, "a"))
		require.Less(t, len(w.stored(t, rule, "a")), maxStateSize)
	}
	require.NotEmpty(t, w.stored(t, rule, "a"))
}

func TestLongQueueOfWaitersStaysSmallAndWithinTheLimit(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	limit := perPeriod(policy.Sliding, 5, time.Second)
	limit.Wait = 10 * time.Minute
	rule := w.Prepare(limit, limit.Wait)
	var uses []micros
	for i := range 2 * maxLogEntries {
		w.now += 1000
		o := w.both(t, taking(rule, "a"))[0]
		uses = append(uses, w.now+o.delay)
		require.Equal(t, uses[i%5]+micros(i/5)*second, uses[i])
	}
	require.Less(t, len(w.stored(t, rule, "a")), maxStateSize)
}

func TestStateSurvivesOneGenerationAndThenLeavesABusyHash(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	rule := w.Prepare(perPeriod(policy.Sliding, 1, time.Minute), 0)
	const busy = "busy"
	require.True(t, w.admits(t, rule, busy))
	w.now += rule.retention - second
	require.True(t, w.admits(t, rule, "idle"))

	w.now += second
	require.True(t, w.admits(t, rule, busy))
	require.False(t, w.server.Client().HExists(t.Context(), w.hashOf(rule, "idle"), "idle").Val())
	require.False(t, w.admits(t, rule, "idle"))
	require.Positive(t, w.server.Client().PTTL(t.Context(), w.hashOf(rule, "idle")+":previous").Val())

	w.now += rule.retention
	require.True(t, w.admits(t, rule, busy))
	require.Empty(t, w.stored(t, rule, "idle"))
}

// keepBusy takes a permit for another key in the hash of key, once a minute for five minutes.
func (w *twins) keepBusy(t *testing.T, rule *Rule, key string) {
	for range 5 {
		w.now += 61 * second
		require.True(t, w.admits(t, rule, key+"+"))
	}
}

func TestFastTierDoesNotExpireASlowTiersState(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	limit := perPeriod(policy.Bucket, 1, time.Second)
	limit.Burst = 400
	limit.Tiers = &policy.Tiers{Rates: map[string]policy.Rate{"pro": {Count: 100, Period: time.Second}}}
	free := w.Prepare(limit, 0)
	for range limit.Burst {
		require.True(t, w.admits(t, free, "a"))
	}
	w.keepBusy(t, free.Tier([]byte("pro")), "a")
	require.EqualValues(t, 5*61-1, w.both(t, taking(free, "a"))[0].remaining)
}

func TestRouteWithoutWaitDoesNotExpireAnothersReservations(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	patient := perPeriod(policy.Sliding, 1, time.Second)
	patient.Wait = 10 * time.Minute
	waiting := w.Prepare(patient, patient.Wait)
	for range 400 {
		require.True(t, w.admits(t, waiting, "a"))
	}
	prompt := w.Prepare(perPeriod(policy.Sliding, 1, time.Second), patient.Wait)
	w.keepBusy(t, prompt, "a")
	require.False(t, w.admits(t, prompt, "a"))
}

func TestLeasesLastWhileRenewedAndThenExpire(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	rule := w.Prepare(&policy.Limit{Name: "exports", Algorithm: policy.Sliding, Concurrent: 1}, 0)
	w.storage = w.redis
	acquire := func() *Leases {
		permits := Permits{ops: applied(w.storage, taking(rule, "a"))}
		w.keepLeases(&permits)
		leases := permits.Leases
		if leases != nil {
			leases.renewals.Stop() // the test renews, by its own clock
		}
		return leases
	}
	first := acquire()
	require.NotNil(t, first)
	for range 3 {
		w.now += microsOf(leaseTime) - 1
		require.Nil(t, acquire())
		first.renew()
	}
	w.now += microsOf(leaseTime)
	next := acquire()
	require.NotNil(t, next)

	var batch store.Batch
	first.Release(&batch)
	require.Nil(t, acquire(), "an expired lease gave back its successor's permit")
	next.Release(&batch)
	next.renew()
	require.NotNil(t, acquire())
}

func TestReservationsComeBackOnlyFromTheLastOne(t *testing.T) {
	t.Parallel()
	w := newTwins(t)
	for _, algorithm := range []policy.Algorithm{policy.Bucket, policy.Fixed} {
		limit := perPeriod(algorithm, 1, time.Second)
		limit.Wait = time.Minute
		rule := w.Prepare(limit, limit.Wait)
		var held []op
		for range 4 {
			held = append(held, w.both(t, taking(rule, "a"))[0])
		}
		require.Zero(t, w.both(t, held[2].then(unreserve))[0].stamp, "a newcomer would go with the last waiter")
		for _, i := range []int{3, 2, 1} {
			require.NotZero(t, w.both(t, held[i].then(unreserve))[0].stamp, "%s %d", algorithm, i)
		}
		require.Equal(t, second, w.both(t, taking(rule, "a"))[0].delay, algorithm)
	}
}
