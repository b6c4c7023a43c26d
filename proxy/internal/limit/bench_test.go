package limit

import (
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/redistest"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// BenchmarkScript reports the time that Redis spends on each decision, in rounds of 48 over 10,000 keys.
func BenchmarkScript(b *testing.B) {
	server := redistest.Start(b)
	registry := prometheus.NewRegistry()
	redis, err := store.New(policy.Redis{URL: server.URL(), Timeout: time.Minute}, slog.Default(), registry)
	require.NoError(b, err)
	defer redis.Close()
	limiter := New(redis, nil, 0, registry)
	rule := limiter.Prepare(&policy.Limit{Name: "client", Rate: policy.Rate{Count: 100, Period: time.Second}, Algorithm: policy.Sliding}, 0)
	now := microsOf(time.Since(time.Time{}) % time.Hour)
	limiter.storage = newRedisStorage(redis, func() micros { now += 480; return now })

	claims, decided := make([]Claim, 48), 0
	var trip store.Trip
	for b.Loop() {
		for i := range claims {
			claims[i].Reset()
			claims[i].Add(rule, []byte(strconv.Itoa(decided%10_000)))
			limiter.Ask(&trip, &claims[i], time.Now())
			decided++
		}
		trip.Wait()
	}
	stats := server.Client().InfoMap(b.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
	spent, err := strconv.ParseFloat(strings.TrimPrefix(strings.Split(stats, ",")[1], "usec="), 64)
	require.NoError(b, err)
	b.ReportMetric(1000*spent/float64(decided), "redis-ns/decision")
}
