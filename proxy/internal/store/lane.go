package store

import (
	"context"
	"runtime"
	"sync"
	"time"
)

// The most questions in one round. Cache bodies are large, so few travel together.
const (
	quickRoundSize = 512
	asideRoundSize = 32
)

// lane makes one round trip at a time. Questions that arrive meanwhile share
// the next one, so there is no timer and a lone question waits for nothing.
// Its queue is bounded by the requests in flight, each of which waits for it.
type lane struct {
	node      *node
	roundSize int
	// vital lanes catch up on the backlog first, and start a pause when they fail.
	vital bool

	mu      sync.Mutex
	queue   []asking
	stopped bool
	wake    chan struct{}

	round Round
}

func (n *node) startLane(roundSize int, vital bool) *lane {
	l := &lane{node: n, roundSize: roundSize, vital: vital, wake: make(chan struct{}, 1)}
	n.store.running.Go(l.run)
	return l
}

// submit queues questions of one trip.
func (l *lane) submit(asked []asking) {
	if l.node.paused.Load() || asked[0].trip.timedOut.Load() {
		l.finish(asked, false)
		return
	}
	l.mu.Lock()
	if l.stopped {
		l.mu.Unlock()
		l.finish(asked, false)
		return
	}
	first := len(l.queue) == 0
	l.queue = append(l.queue, asked...)
	l.mu.Unlock()
	if first {
		l.nudge()
	}
}

func (l *lane) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lane) run() {
	var taken []asking
	for stopped := false; !stopped; {
		select {
		case <-l.wake:
			giveWay(len(taken))
		case <-l.node.life.Done():
			stopped = true
		}
		l.mu.Lock()
		taken, l.queue = l.queue, taken[:0]
		l.stopped = stopped
		l.mu.Unlock()
		l.serve(taken)
		clear(taken)
	}
}

// giveWay lets the requests that are ready to run join the next round. After
// a busy round that takes a few turns: its requests answer, and then read anew.
func giveWay(lastRound int) {
	const busy, maxTurns = 8, 4
	for range min(1+lastRound/busy, maxTurns) {
		runtime.Gosched()
	}
}

func (l *lane) serve(asked []asking) {
	if l.vital && !l.node.paused.Load() {
		l.node.pauseIf(l.node.catchUp())
	}
	for len(asked) > 0 {
		if l.node.paused.Load() {
			l.finish(asked, true)
			return
		}
		n := min(len(asked), l.roundSize)
		if timedOut := l.travel(asked[:n]); timedOut && !l.vital {
			// Those queued behind have waited as long, and can do without.
			l.finish(append(asked, l.takeQueue()...), true)
			return
		}
		l.finish(asked[:n], l.node.paused.Load())
		asked = asked[n:]
	}
}

func (l *lane) takeQueue() []asking {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.queue
	l.queue = nil
	return queue
}

// travel makes one round trip.
func (l *lane) travel(asked []asking) (timedOut bool) {
	store := l.node.store
	commands := l.round.gather(asked)
	start := time.Now()
	l.node.execute(commands)
	if l.neverLeft(commands) {
		start = time.Now()
		l.node.execute(commands)
	}
	took := time.Since(start)
	store.metrics.observe(len(asked), took)

	// A failure that is noticed long after its deadline says that this process was held up, not Redis.
	heldUp := took > store.timeout+max(store.timeout/4, 50*time.Millisecond)
	if err := store.outage(commands); l.vital && !heldUp {
		l.node.pauseIf(err)
	} else {
		store.reportMissingRight(err)
	}
	if !commands[0].Failed() {
		l.node.inspect()
	}
	timedOut = took >= store.timeout && commands[len(commands)-1].Failed()
	l.round.scatter()
	return timedOut
}

// neverLeft reports whether this process was held up for a whole timeout before it took a
// connection. go-redis then gives the context's own error, and with a connection idle it was
// not waiting for a dial. On Cluster that error may also follow a send.
func (l *lane) neverLeft(commands []*Command) bool {
	for _, c := range commands {
		if c.Err() != context.DeadlineExceeded { //nolint:errorlint // a wrapped one comes from the socket
			return false
		}
	}
	return l.node.store.cluster == nil && l.node.client.PoolStats().IdleConns > 0
}

// finish lets the questions' requests go on, and keeps what is still owed to Redis.
func (l *lane) finish(asked []asking, timedOut bool) {
	for _, a := range asked {
		if c, ok := a.question.(*Command); ok && c.debt != "" && c.Unanswered() {
			l.node.store.owe(a.group, c)
			a.trip.owes.Store(true)
		}
		if timedOut {
			a.trip.timedOut.Store(true)
		}
		a.trip.answered()
	}
}
