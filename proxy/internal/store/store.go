// Package store is the way to Redis: one client, round trips that requests
// share, and a pause when Redis fails. It knows no HTTP and no feature.
package store

import (
	"errors"
	"log/slog"
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/redis/go-redis/v9"
	"github.com/zeebo/xxh3"

	"github.com/sluice-proxy/sluice/policy"
)

// ErrUnavailable is the error of a command that was not sent, because Redis is being left alone.
var ErrUnavailable = errors.New("redis is unavailable")

// formatVersion is in every key, so that releases with different formats never misread each other.
const formatVersion = "v1"

// Group is a set of keys that live on one node, so that one script may use them together.
type Group uint8

// serverGroups is few enough for a batch to share its calls, and enough to keep grouped state small.
const serverGroups = 4

// Store is a connection to Redis. It connects on first use.
type Store struct {
	client         redis.UniversalClient
	prefix         string
	timeout, pause time.Duration
	log            *slog.Logger
	metrics        metrics

	groups  int
	node    *node
	backlog backlog

	closed  chan struct{}
	running sync.WaitGroup
}

// New returns a store for the configured Redis. It does not connect.
func New(config policy.Redis, log *slog.Logger, registry prometheus.Registerer) (*Store, error) {
	client, address, err := newClient(config)
	if err != nil {
		return nil, err
	}
	s := &Store{
		client:  client,
		prefix:  config.Prefix,
		timeout: config.Timeout,
		pause:   config.Pause,
		log:     log,
		metrics: newMetrics(registry),
		groups:  serverGroups,
		closed:  make(chan struct{}),
	}
	s.node = s.startNode(address)
	return s, nil
}

// Close ends all round trips. Later questions go unanswered.
func (s *Store) Close() error {
	close(s.closed)
	s.running.Wait()
	return s.client.Close()
}

// Groups returns the number of groups.
func (s *Store) Groups() int { return s.groups }

// GroupOf returns the group that a name belongs to.
func (s *Store) GroupOf(name []byte) Group { return Group(xxh3.Hash(name) % uint64(s.groups)) }

// Key returns the Redis key for a thing of some kind.
func (s *Store) Key(kind string, group Group, name string) string {
	return s.prefix + formatVersion + ":" + kind + ":{" + strconv.Itoa(int(group)) + "}:" + name
}

func (s *Store) nodeOf(Group) *node { return s.node }

// Slot returns the same value for groups whose keys one command may use together.
func (s *Store) Slot(Group) Group { return 0 }
