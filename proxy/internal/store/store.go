// Package store is Sluice's connection to Redis. It knows nothing of HTTP, limits, caches or locks.
//
// A request adds its queries to a [Batch] and waits once for all of them. Each query goes to a queue of the
// node (the Redis primary) that has its keys. The queue sends the queries of all waiting requests as one
// [Pipeline], in one round trip, and a [Merger] may combine similar queries into one command. Every node has
// two queues: a priority queue for small queries, and a bulk queue for large or optional ones.
//
// When a priority pipeline finds that Redis cannot serve, the node is paused: queries fail at once, and a
// background probe looks for its return. A command that may have run is never repeated, unless it was marked
// with [Command.RetryUntilSent]. Such commands wait in the retry queue, and are sent before any later priority
// query.
package store

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"
	"golang.org/x/time/rate"

	"github.com/sluice-proxy/sluice/policy"
)

// ErrUnavailable is the error of a command that was not sent or whose reply cannot be used, as during a pause.
var ErrUnavailable = errors.New("redis is unavailable")

// formatVersion is in every key, so that releases with different formats never misread each other.
const formatVersion = "v1"

// Group is a set of keys that one command may use together: a slot of a Cluster, or all of a single server.
type Group uint8

// Store is a connection to Redis. It connects on first use.
type Store struct {
	client  redis.UniversalClient
	cluster *redis.ClusterClient // the same client, on Cluster
	dialer  dialer
	secrets []string
	// filePassword is the content of redis.password_file when it was last read.
	filePassword atomic.Pointer[string]
	// sentinel is whether sentinels name the primary, and primary is its address at the last dial.
	sentinel bool
	primary  atomic.Pointer[string]

	prefix         string
	timeout, pause time.Duration
	probe          bool
	log            *slog.Logger
	warnings       rate.Sometimes
	metrics        metrics

	nodes   []atomic.Pointer[node] // by group
	rooms   []*room                // by group
	retries retryQueue
	recent  *recentCommands

	closing context.Context
	close   context.CancelFunc
	running sync.WaitGroup
}

// New returns a store for the configured Redis. It waits for no connection.
func New(config policy.Redis, log *slog.Logger, registry prometheus.Registerer) (*Store, error) {
	s := &Store{
		prefix:   config.Prefix,
		timeout:  config.Timeout,
		pause:    config.Pause,
		probe:    config.Probe,
		sentinel: config.Sentinel != nil,
		log:      log,
		warnings: rate.Sometimes{Interval: time.Minute},
		metrics:  newMetrics(registry),
		nodes:    make([]atomic.Pointer[node], 1),
	}
	s.retries.init()
	s.retries.register(registry)
	if s.sentinel || config.Cluster != nil {
		s.recent = new(recentCommands)
	}
	name, err := s.connect(config)
	if err != nil {
		return nil, err
	}
	s.closing, s.close = context.WithCancel(context.Background())
	first := s.startNode(name, s.client)
	if s.cluster != nil {
		s.nodes = make([]atomic.Pointer[node], len(groupTags))
	}
	for group := range s.nodes {
		s.rooms = append(s.rooms, newRoom(s, Group(group), (config.Size-config.CacheSize)/int64(len(s.nodes))))
		s.nodes[group].Store(first)
	}
	s.registerRoom(registry)
	if s.cluster != nil {
		s.running.Go(func() { s.followCluster(first) })
	}
	if s.sentinel {
		s.running.Go(s.watchPrimary)
	}
	return s, nil
}

// Close stops the queues, and tries once more to send the retries. Later queries go unanswered.
func (s *Store) Close() error {
	s.close()
	s.running.Wait()
	s.Flush()
	s.reportUnsent()
	return s.client.Close()
}

// Groups returns the number of groups.
func (s *Store) Groups() int { return len(s.nodes) }

// GroupOf returns the group that a name belongs to.
func (s *Store) GroupOf(name []byte) Group { return Group(xxh3.Hash(name) % uint64(len(s.nodes))) }

// Key returns the Redis key for a thing of some kind.
func (s *Store) Key(kind string, group Group, name string) string {
	return string(append(s.AppendKeyPrefix(make([]byte, 0, 128), kind, group), name...))
}

// AppendKeyPrefix appends what comes before the name in a [Store.Key].
func (s *Store) AppendKeyPrefix(dst []byte, kind string, group Group) []byte {
	dst = append(append(append(dst, s.prefix...), formatVersion+":"...), kind...)
	return append(append(append(dst, ":{"...), groupTags[group]...), "}:"...)
}

func (s *Store) nodeOf(group Group) *node { return s.nodes[group].Load() }
