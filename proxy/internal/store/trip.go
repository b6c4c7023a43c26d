package store

import "sync/atomic"

// Question is something to ask Redis. It keeps its own answer, and has none if Redis failed.
type Question interface {
	// Join adds the question to a round, as a command or to its topic's batch.
	Join(*Round)
}

// Trip collects one request's questions, so that it waits once for them all.
// The zero value is ready for use, and Wait leaves it ready for more.
type Trip struct {
	asked   []asking
	pending atomic.Int32
	done    chan struct{}
	// timedOut keeps a request from waiting out a second timeout.
	timedOut atomic.Bool
	owes     atomic.Bool
}

type asking struct {
	lane     *lane
	group    Group
	question Question
	trip     *Trip
}

// Ask adds a small question about keys in the group. Its failure may start a pause.
func (s *Store) Ask(trip *Trip, group Group, question Question) {
	trip.asked = append(trip.asked, asking{s.nodeOf(group).quick, group, question, trip})
}

// AskAside adds a question that may be large or may fail without harm. It
// travels on another connection and never starts a pause.
func (s *Store) AskAside(trip *Trip, group Group, question Question) {
	trip.asked = append(trip.asked, asking{s.nodeOf(group).aside, group, question, trip})
}

// Run sends one command with whatever else the trip holds, and waits.
func (s *Store) Run(trip *Trip, group Group, command *Command) *Command {
	s.Ask(trip, group, command)
	trip.Wait()
	return command
}

// Wait sends the questions and returns when each has been answered or has failed.
func (t *Trip) Wait() {
	if len(t.asked) == 0 {
		return
	}
	if t.done == nil {
		t.done = make(chan struct{}, 1)
	}
	// One extra count keeps a quick answer from ending the wait before all are submitted.
	t.pending.Store(int32(len(t.asked)) + 1)
	for rest := t.asked; len(rest) > 0; {
		n := 1
		for n < len(rest) && rest[n].lane == rest[0].lane {
			n++
		}
		rest[0].lane.submit(rest[:n], n == len(rest))
		rest = rest[n:]
	}
	if t.pending.Add(-1) > 0 {
		<-t.done
	}
	clear(t.asked)
	t.asked = t.asked[:0]
}

// Failed reports whether an insisting command has been left for later.
func (t *Trip) Failed() bool { return t.owes.Load() }

// Reset prepares the trip for another request.
func (t *Trip) Reset() {
	t.asked = t.asked[:0] // a panic may have left some unsent
	if t.timedOut.Load() || t.owes.Load() {
		t.timedOut.Store(false)
		t.owes.Store(false)
	}
}

func (t *Trip) answered() {
	if t.pending.Add(-1) == 0 {
		t.done <- struct{}{}
	}
}
