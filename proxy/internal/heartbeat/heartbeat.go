// Package heartbeat repeats something for as long as a request is in flight.
package heartbeat

import (
	"sync"
	"time"

	"github.com/jonboulle/clockwork"
)

// Task is what a heartbeat repeats.
type Task interface {
	Beat() (again bool)
}

// Heartbeat runs one task at a time. Between beats it costs only a timer, which it keeps for its next task.
// The zero value is ready for use.
type Heartbeat[T Task] struct {
	mu       sync.Mutex
	timer    clockwork.Timer
	interval time.Duration
	task     T
	running  bool
	// starts tells a beat that was under way during Stop from one of the next task.
	starts uint64
}

// Start runs a copy of the task after each interval, until that returns false or Stop is called. The clock must always be the same.
func (h *Heartbeat[T]) Start(clock clockwork.Clock, interval time.Duration, task T) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.interval, h.task, h.running, h.starts = interval, task, true, h.starts+1
	if h.timer == nil {
		h.timer = clock.AfterFunc(interval, h.beat)
	} else {
		h.timer.Reset(interval)
	}
}

func (h *Heartbeat[T]) beat() {
	h.mu.Lock()
	task, running, starts := h.task, h.running, h.starts
	h.mu.Unlock()
	if !running || !task.Beat() {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running && h.starts == starts {
		h.timer.Reset(h.interval)
	}
}

// Stop does not wait for a beat under way.
func (h *Heartbeat[T]) Stop() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running {
		var none T
		h.task, h.running = none, false
		h.timer.Stop()
	}
}

type taskFunc func() bool

func (f taskFunc) Beat() bool { return f() }

// Every starts a new heartbeat for a function.
func Every(clock clockwork.Clock, interval time.Duration, act func() (again bool)) (stop func()) {
	h := new(Heartbeat[taskFunc])
	h.Start(clock, interval, act)
	return h.Stop
}
