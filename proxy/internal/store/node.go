package store

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// node is one Redis primary, with its own round trips and its own pause.
type node struct {
	store        *Store
	address      string
	quick, aside *lane
	paused       atomic.Bool
}

func (s *Store) startNode(address string) *node {
	n := &node{store: s, address: address}
	n.quick = n.startLane(quickRoundSize, true)
	n.aside = n.startLane(asideRoundSize, false)
	return n
}

// pauseIf leaves the node alone for a while if there is a cause.
func (n *node) pauseIf(cause error) {
	if cause != nil && n.paused.CompareAndSwap(false, true) {
		n.store.running.Go(func() { n.sitOut(cause) })
	}
}

// sitOut tries the node at the end of each pause, so that no request has to.
func (n *node) sitOut(cause error) {
	s := n.store
	s.metrics.paused.Inc()
	defer s.metrics.paused.Dec()
	for cause != nil {
		s.metrics.pauses.Inc()
		s.log.Warn("Redis failed, and is left alone for a pause", "redis", n.address, "pause", s.pause.String(), "error", cause)
		select {
		case <-time.After(s.pause):
		case <-s.closed:
			return
		}
		cause = n.probe()
	}
	n.paused.Store(false)
	n.quick.nudge() // for debts that came in during the probe
	s.log.Info("Redis answers again", "redis", n.address)
}

// probe tries a write, since a server that is read-only or full still answers PING.
func (n *node) probe() error {
	s := n.store
	write := []*Command{NewCommand("set", s.Key("probe", 0, ""), "", "px", 1000)}
	s.execute(write)
	if err := s.outage(write); err != nil {
		return err
	}
	return n.catchUp()
}

// outage returns the first error among the commands that means Redis cannot
// serve. Other errors concern one command only, and are logged.
func (s *Store) outage(commands []*Command) error {
	for _, c := range commands {
		if !c.Failed() {
			continue
		}
		s.metrics.errors.Inc()
		if isOutage(c.Err()) {
			return c.Err()
		}
		s.log.Debug("Redis refused a command", "command", c.Name(), "error", c.Err())
	}
	return nil
}

func isOutage(err error) bool {
	var reply redis.Error
	if !errors.As(err, &reply) {
		return true // no reply came
	}
	return redis.IsLoadingError(err) || redis.IsReadOnlyError(err) || redis.IsOOMError(err) ||
		redis.IsMasterDownError(err) || redis.IsClusterDownError(err) || redis.IsNoReplicasError(err) ||
		redis.IsMaxClientsError(err) || redis.IsAuthError(err) || redis.IsPermissionError(err) ||
		redis.HasErrorPrefix(err, "BUSY") || redis.HasErrorPrefix(err, "MISCONF")
}
