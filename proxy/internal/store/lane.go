package store

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// The most questions in one round. Cache bodies are large, so few travel together.
const (
	quickRoundSize = 512
	asideRoundSize = 32
)

// lane makes one round trip at a time. Questions that arrive meanwhile share
// the next one, so there is no timer and a lone question waits for nothing.
// When Redis is far, a few rounds overlap, or each question would wait for two.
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

	// turn is held by whoever starts a round, and guards what follows it.
	turn      sync.Mutex
	lastRound int
	// loneRounds counts the rounds in a row that served only one trip.
	loneRounds int

	free chan *carrier
	// slowRounds counts the rounds in a row that took long enough for Redis to be far.
	slowRounds atomic.Int32
}

func (n *node) startLane(roundSize int, vital bool) *lane {
	l := &lane{node: n, roundSize: roundSize, vital: vital, wake: make(chan struct{}, 1), free: make(chan *carrier, maxCarriers)}
	for range maxCarriers {
		l.free <- &carrier{lane: l}
	}
	n.store.running.Go(l.run)
	return l
}

// submit queues questions of one trip. If they are its last and the lane is calm, the caller
// makes the round trip itself, which spares it two handovers between goroutines.
func (l *lane) submit(asked []asking, last bool) {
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
	if first && (!last || !l.sendIfCalm()) {
		l.nudge()
	}
}

// calmAfter is how many lone rounds make a lane calm. A busy one has a few too, and gains by letting rounds fill.
const calmAfter = 16

func (l *lane) sendIfCalm() (sent bool) {
	if !l.turn.TryLock() {
		return false
	}
	defer l.turn.Unlock()
	if sent = l.loneRounds >= calmAfter; sent {
		l.sendQueue(false)
	}
	return sent
}

func (l *lane) nudge() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

func (l *lane) run() {
	for stopped := false; !stopped; {
		select {
		case <-l.wake:
		case <-l.node.life.Done():
			stopped = true
		}
		l.turn.Lock()
		giveWay(l.lastRound)
		l.sendQueue(stopped)
		l.turn.Unlock()
	}
}

// sendQueue sends all that is queued. The caller has the turn.
func (l *lane) sendQueue(stop bool) {
	c := <-l.free
	l.mu.Lock()
	c.taken, l.queue = l.queue, c.taken[:0]
	l.stopped = stop
	l.mu.Unlock()
	l.lastRound = len(c.taken)
	if l.loneRounds++; stop || l.lastRound == 0 || c.taken[0].trip != c.taken[l.lastRound-1].trip {
		l.loneRounds = 0
	}

	// After the questions were taken, so that none overtakes a debt from before it.
	if l.vital && !l.node.paused.Load() {
		l.node.pauseIf(l.node.catchUp())
	}
	if l.slowRounds.Load() >= farAfter {
		l.node.store.running.Go(c.carry)
	} else {
		c.carry()
	}
}

const (
	maxCarriers = 4
	// Redis is far when farAfter rounds in a row have taken at least farTime. On a near one, overlap would only make rounds smaller.
	farTime  = 700 * time.Microsecond
	farAfter = 32
)

func (l *lane) noteDistance(took time.Duration) {
	if took < farTime {
		l.slowRounds.Store(0)
	} else if l.slowRounds.Load() < farAfter {
		l.slowRounds.Add(1)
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

func (l *lane) takeQueue() []asking {
	l.mu.Lock()
	defer l.mu.Unlock()
	queue := l.queue
	l.queue = nil
	return queue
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
