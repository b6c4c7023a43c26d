package store

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// RetryKind says what a retried command is for. Each kind has its own capacity in the retry queue.
type RetryKind uint8

// The kinds of retry.
const (
	Invalidation RetryKind = iota
	// Lease is the renewal or release of a lock or a concurrent permit.
	Lease
	// Record is the outcome of a request with an idempotency key.
	Record
	// Callback is a lock's callback. Its caller keeps it, and the store only reports its loss.
	Callback
	retryKinds
)

func (k RetryKind) String() string {
	return [...]string{"invalidation", "lease", "record", "callback"}[k]
}

// retryCapacity is the total weight that each kind may have in the queue.
var retryCapacity = [retryKinds]int{Invalidation: 10_000, Lease: 50_000, Record: 32_768}

// retry is a command that must reach Redis, and the group of its keys.
type retry struct {
	group   Group
	command *Command
}

// weight is how much capacity a retry takes: one, and one more for each KiB.
func (r retry) weight() int { return 1 + r.command.size()>>10 }

// retryQueue holds the commands that must reach Redis and have not, oldest first.
type retryQueue struct {
	// total and lengths, which is by group, let a flush see without the mutex that nothing is queued.
	total   atomic.Int32
	lengths [len(groupTags)]atomic.Int32
	// catchUps counts the times that retries were delivered or a failover was replayed.
	catchUps     atomic.Uint64
	lossWarnings [retryKinds]rate.Sometimes

	mu      sync.Mutex
	retries []retry
	names   map[string]bool
	used    [retryKinds]int
	// onOverflow returns the command that invalidates all of one group.
	onOverflow func(Group) *Command
	// overflowQueued is whether that command is in the queue for every group.
	overflowQueued bool
}

// OnOverflow sets the command that is sent to every group in place of invalidations that did not fit in the queue.
func (s *Store) OnOverflow(invalidateAll func(Group) *Command) {
	s.retries.mu.Lock()
	defer s.retries.mu.Unlock()
	s.retries.onOverflow = invalidateAll
}

// CatchUps changes whenever Redis has been sent commands late, or has been replaced by its replica.
func (s *Store) CatchUps() uint64 { return s.retries.catchUps.Load() }

// Track takes a command marked with RetryUntilSent after its first try, and reports whether it has to be retried.
// Only a [Merger] needs to call it, for its own commands.
func (s *Store) Track(group Group, command *Command) (queued bool) {
	if queued = command.Unanswered(); queued || s.recent != nil {
		command.own()
	}
	if queued {
		s.enqueueRetry(retry{group, command})
	} else {
		s.recent.add(retry{group, command})
	}
	return queued
}

// enqueueRetry keeps a command until its node accepts it.
func (s *Store) enqueueRetry(r retry) {
	q, kind := &s.retries, r.command.retryKind
	q.mu.Lock()
	fits := q.names[r.command.retryName] || q.used[kind] < retryCapacity[kind]
	if fits {
		q.retries = q.appendLocked(q.retries, r)
	}
	q.mu.Unlock()
	switch {
	case fits:
		s.nodeOf(r.group).wakeForRetries()
	case kind == Invalidation:
		s.invalidateAll()
		s.ReportLost(kind, 1, "too many invalidations wait for Redis, so the whole cache will be invalidated instead")
	case kind == Record:
		s.ReportLost(kind, 1, "too many idempotency records wait for Redis, so the outcomes of further requests will be unknown")
	default:
		s.ReportLost(kind, 1, "too many renewals and releases wait for Redis, so further locks and permits last for their leases")
	}
}

// invalidateAll queues the overflow command for every group, whether or not there is room.
func (s *Store) invalidateAll() {
	q := &s.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.onOverflow == nil || q.overflowQueued {
		return
	}
	q.overflowQueued = true
	for group := range Group(s.Groups()) {
		q.retries = q.appendLocked(q.retries, retry{group, q.onOverflow(group)})
		s.nodeOf(group).wakeForRetries()
	}
}

// ReportLost counts what will never reach Redis, and warns of each kind once a minute at most.
func (s *Store) ReportLost(kind RetryKind, count int, warning string) {
	s.metrics.lost[kind].Add(float64(count))
	s.retries.lossWarnings[kind].Do(func() { s.log.Warn(warning) })
}

// appendLocked appends an unsent copy of r to the list and counts it, unless the queue has one of its name.
func (q *retryQueue) appendLocked(list []retry, r retry) []retry {
	if q.names[r.command.retryName] {
		return list
	}
	q.names[r.command.retryName] = true
	q.countLocked(r, 1)
	return append(list, retry{r.group, r.command.clone()})
}

func (q *retryQueue) countLocked(r retry, sign int) {
	q.used[r.command.retryKind] += sign * r.weight()
	q.lengths[r.group].Add(int32(sign))
	q.total.Add(int32(sign))
}

// take removes and returns the node's oldest retries, as many as fit in a pipeline.
func (q *retryQueue) take(n *node) (taken []retry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.retries = slices.DeleteFunc(q.retries, func(r retry) bool {
		if len(taken) == priorityPipelineSize || n.store.nodeOf(r.group) != n {
			return false
		}
		delete(q.names, r.command.retryName)
		q.countLocked(r, -1)
		taken = append(taken, r)
		return true
	})
	q.overflowQueued = q.overflowQueued && len(taken) == 0
	return taken
}

// putBack returns retries to the front, so that a lock's invalidations stay ahead of its release.
func (q *retryQueue) putBack(retries []retry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var front []retry
	for _, r := range retries {
		front = q.appendLocked(front, r)
	}
	q.retries = slices.Insert(q.retries, 0, front...)
}

// queuedRetries returns how many retries wait for the node.
func (n *node) queuedRetries() (count int) {
	s := n.store
	if s.retries.total.Load() == 0 {
		return 0
	}
	for group := range Group(s.Groups()) {
		if s.nodeOf(group) == n {
			count += int(s.retries.lengths[group].Load())
		}
	}
	return count
}

// sendRetries sends what is queued for the node now. It returns the outage that it met, if any.
func (n *node) sendRetries() (outage error) {
	s := n.store
	var unanswered []retry
	for left := n.queuedRetries(); left > 0; left -= priorityPipelineSize {
		taken := s.retries.take(n)
		commands := make([]*Command, len(taken))
		for i, r := range taken {
			commands[i] = r.command
		}
		n.executeInChunks(commands, true)
		before := len(unanswered)
		for _, r := range taken {
			if r.command.Unanswered() {
				unanswered = append(unanswered, r)
			} else {
				s.recent.add(r)
			}
		}
		progressed := len(unanswered)-before < len(taken)
		if progressed {
			s.retries.catchUps.Add(1)
		}
		// A full Redis refuses some commands and takes others, so a refusal alone does not end the attempt.
		if err := s.outage(commands); err != nil {
			if outage = err; !progressed || !isReply(err) {
				break
			}
		}
	}
	if unanswered != nil {
		s.retries.putBack(unanswered)
	}
	for _, r := range unanswered {
		if owner := s.nodeOf(r.group); owner != n { // its group has moved meanwhile
			owner.wakeForRetries()
		}
	}
	return outage
}

// Flush tries at once to send every queued retry, paused or not, and waits for the outcome.
func (s *Store) Flush() {
	var nodes sync.WaitGroup
	for _, n := range s.eachNode() {
		nodes.Go(func() {
			if n.paused.Load() {
				s.dialer.generation.Add(1)
			}
			n.reachable.Store(n.sendRetries() == nil)
		})
	}
	nodes.Wait()
}

// reportUnsent is called when the store has made its last attempt.
func (s *Store) reportUnsent() {
	q := &s.retries
	q.mu.Lock()
	defer q.mu.Unlock()
	var unsent [retryKinds]int
	for _, r := range q.retries {
		unsent[r.command.retryKind]++
		s.metrics.lost[r.command.retryKind].Inc()
	}
	if len(q.retries) > 0 {
		s.log.Warn("stopping with commands that Redis never got; cached answers last for their ttl, and locks and permits for their leases",
			"invalidations", unsent[Invalidation], "leases", unsent[Lease], "records", unsent[Record])
	}
}

func (q *retryQueue) init() {
	q.names = map[string]bool{}
	for kind := range q.lossWarnings {
		q.lossWarnings[kind].Interval = time.Minute
	}
}
