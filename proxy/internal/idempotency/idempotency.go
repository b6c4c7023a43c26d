// Package idempotency lets at most one request through for each scope and key, and keeps its answer for the repeats.
//
// A request reserves its key before it is forwarded, by writing a pending record. Only the reservation's owner
// can replace that with the answer, or delete it if the upstream has not acted. Nothing else frees a key before
// its ttl: if the owner dies, the record stays, and its repeats are told that the outcome is unknown.
//
//	attempt.go      one request's calls, in order. Start here.
//	key.go          reading the header
//	fingerprint.go  telling a repeat from another request with the same key
//	record.go       what is stored, and answer.go how an answer is stored and replayed
//	memory.go       the storage without Redis
//	redis.go, lua   the storage in Redis, where merger.go joins many requests' writes into one call
package idempotency

import (
	"errors"
	"log/slog"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/budget"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
	"github.com/sluice-proxy/sluice/proxy/internal/waitqueue"
)

// Why a key could not be reserved or forgotten.
var (
	ErrUnavailable = errors.New("the store of idempotency records is unavailable")
	ErrInFlight    = errors.New("the key's request is still in flight")
	ErrNoRecord    = errors.New("the key has no record")

	errFull = errors.New("there is no room for another record")
	// errUncertain is ErrUnavailable for a reservation that may have been written.
	errUncertain = errors.New("the store did not answer")
)

// storage keeps the records.
type storage interface {
	// reserve writes the attempt's pending record unless its key has one. It sets the
	// attempt's found and err, at once or when the batch is sent.
	reserve(*store.Batch, *Attempt)
	// fetchAnswer returns the answer of a record that came without it.
	fetchAnswer(*store.Batch, id) ([]byte, error)
	// renew shows that the request is still in flight.
	renew(*store.Batch, reservation)
	// finish replaces the pending record with the attempt's, and release deletes it. Both keep trying while the store is away.
	finish(*store.Batch, *Attempt)
	release(*store.Batch, reservation)
	forget(*store.Batch, id) error
}

const (
	// largestInline is the largest answer that is stored whatever room is left. In Redis a larger one is
	// stored apart from its record and travels in the bulk queue, so that limits never wait behind it.
	largestInline = 16 << 10
	// largestReused is the largest buffer that an attempt keeps for the next request.
	largestReused = 4 << 10
	// lease is how long after its last renewal a pending record's request counts as being in flight.
	lease = 10 * time.Second
	// recordOverhead is about what a store needs for a record besides its answer, with its scope's entry in the ledger.
	recordOverhead = 320
)

// Records holds all records. It outlives any one policy.
type Records struct {
	// shared is Redis, or the same as local without it. local stands in where on_failure says so.
	shared  storage
	local   *memory
	queues  *waitqueue.Queues
	bodies  *budget.Budget
	clock   clockwork.Clock
	log     *slog.Logger
	results *prometheus.CounterVec
}

// Environment is what Records uses of the process. Redis is nil for records in memory, of up to MemorySize bytes.
type Environment struct {
	Redis      *store.Store
	MemorySize int64
	Queues     *waitqueue.Queues
	Bodies     *budget.Budget
	Clock      clockwork.Clock
	Log        *slog.Logger
	Metrics    prometheus.Registerer
}

// New returns an empty set of records, or those that Redis has.
func New(env Environment) *Records {
	r := &Records{
		local: newMemory(env.MemorySize, env.Clock), queues: env.Queues, bodies: env.Bodies, clock: env.Clock, log: env.Log,
		results: promauto.With(env.Metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_idempotency_requests_total",
			Help: "Requests with an idempotency key, by what its record made of them.",
		}, []string{"server", "route", "result"}),
	}
	if r.shared = r.local; env.Redis != nil {
		r.shared = newRedisStorage(env.Redis, env.Clock)
	}
	return r
}

// Rule is a route's settings made ready for requests.
type Rule struct {
	*policy.Idempotency
	// name is what the route's room is counted under.
	name string
	// longestCall is the longest that any route of the server lets its upstream take to answer.
	longestCall  time.Duration
	results      [resultCount]prometheus.Counter
	fullWarnings rate.Sometimes
	audits       auditTimes
}

// Prepare makes a route's settings ready for requests.
func (r *Records) Prepare(server *policy.Server, route *policy.Route) *Rule {
	rule := &Rule{Idempotency: route.Idempotency, name: server.Name + " " + route.Name, fullWarnings: rate.Sometimes{Interval: time.Hour}}
	rule.longestCall = server.Timeouts.Response
	for _, other := range server.Routes {
		if other.Timeouts != nil {
			rule.longestCall = max(rule.longestCall, other.Timeouts.Response)
		}
	}
	for result, name := range resultNames {
		rule.results[result] = r.results.WithLabelValues(server.Name, route.Name, name)
	}
	return rule
}

// pendingLife is how long a pending record lasts from its last renewal. It covers
// the wait for the upstream and then the ttl, even if Redis is away and no renewal arrives.
func (r *Rule) pendingLife() time.Duration { return lease + r.longestCall + r.TTL }

// dividesRoom reports whether a scope gets only a part of the route's room. A literal scope is everyone's.
func (r *Rule) dividesRoom() bool { return r.Scope.Sources() != 0 }

// Forget frees a key whose request has ended, so that its next use is forwarded. The scope is as a template renders it.
func (r *Records) Forget(scope, key []byte) error {
	batch, id := new(store.Batch), idOf(scope, key)
	local := r.local.forget(batch, id)
	if errors.Is(local, ErrInFlight) {
		return local
	}
	if err := r.shared.forget(batch, id); !errors.Is(err, ErrNoRecord) {
		return err
	}
	return local
}
