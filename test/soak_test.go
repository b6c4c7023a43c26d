package test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// soakGauges are what must stay flat in each replica, with the growth that counts as noise.
var soakGauges = []struct {
	name  string
	read  func(*sluicetest.Replica) float64
	slack float64
}{
	{"RSS in MiB", func(r *sluicetest.Replica) float64 { return float64(r.RSS()) / (1 << 20) }, 4},
	{"goroutines", func(r *sluicetest.Replica) float64 { return r.Metric("go_goroutines") }, 4},
	{"open files", func(r *sluicetest.Replica) float64 { return r.Metric("process_open_fds") }, 4},
}

func TestSoak(t *testing.T) {
	if os.Getenv("SLUICE_SOAK") == "" {
		t.Skip("set SLUICE_SOAK to a length, such as 10m, to run it")
	}
	length, err := time.ParseDuration(os.Getenv("SLUICE_SOAK"))
	require.NoError(t, err, "SLUICE_SOAK")
	const (
		samples, samplesPerFault = 40, 4
		roundEvery               = 80 * time.Millisecond // four callers make 300 requests a second
	)
	store := sluicetest.RedisStore(t)
	a, b := store.Start(t, mixedPolicy(500*time.Millisecond, time.Second), startMixedUpstream(t).url)
	load := startSteadyLoad(t, roundEvery, a, b, a, b)

	type series struct{ replica, gauge int }
	history := map[series][]float64{}
	tick := time.Tick(length / samples)
	for n := range samples {
		<-tick
		for r, replica := range []*sluicetest.Replica{a, b} {
			for g, gauge := range soakGauges {
				history[series{r, g}] = append(history[series{r, g}], gauge.read(replica))
			}
		}
		if n%samplesPerFault == 1 {
			outage := outages[[]string{"hung", "stopped"}[n/samplesPerFault%2]]
			pauses := pausesOf(a)
			outage.begin(store.Redis)
			sluicetest.Eventually(t, "a pause began", func() bool { return pausesOf(a) > pauses })
			outage.end(store.Redis)
		}
	}
	awaitUnpaused(t, a, b)

	// The first quarter is left for the caches to fill.
	const quarter = samples / 4
	median := func(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
	for s, values := range history {
		gauge := soakGauges[s.gauge]
		early, late := median(values[quarter:2*quarter]), median(values[3*quarter:])
		t.Logf("replica %d, %s: %.1f, then %.1f, from %.0f", s.replica, gauge.name, early, late, values)
		assert.LessOrEqual(t, late, early+gauge.slack, "%s of replica %d", gauge.name, s.replica)
	}
	load.finish(t)
	requireExactLimit(t, a, b, "after")
}
