package store

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type metrics struct {
	roundTrips, questions, errors, pauses prometheus.Counter
	duration                              prometheus.Histogram
	paused                                prometheus.Gauge
}

func newMetrics(registry prometheus.Registerer) metrics {
	with := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return metrics{
		roundTrips: counter("sluice_redis_round_trips_total", "Round trips to Redis."),
		questions:  counter("sluice_redis_questions_total", "Questions that those round trips carried."),
		errors:     counter("sluice_redis_errors_total", "Failed round trips and refused commands."),
		pauses:     counter("sluice_redis_pauses_total", "Pauses after Redis failed."),
		duration: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "sluice_redis_round_trip_duration_seconds",
			Help:    "Time that a round trip to Redis took.",
			Buckets: prometheus.ExponentialBuckets(0.0001, 2.5, 11),
		}),
		paused: with.NewGauge(prometheus.GaugeOpts{
			Name: "sluice_redis_paused_nodes",
			Help: "Redis nodes that are being left alone now.",
		}),
	}
}

func (m *metrics) observe(questions int, took time.Duration) {
	m.roundTrips.Inc()
	m.questions.Add(float64(questions))
	m.duration.Observe(took.Seconds())
}
