package socket

import (
	"sync/atomic"
	"time"
)

var epoch = time.Now()

// deadline ends the waits of one direction of a connection.
type deadline struct {
	setDeadline func(time.Time) error
	// due is the time since epoch that is set. It is a little late, so that a
	// busy connection moves its timer now and then instead of for every wait.
	due         time.Duration
	interrupted atomic.Bool
}

// startWait has a wait end after timeout, unless that is zero. It reports false if waits are interrupted.
func (d *deadline) startWait(timeout time.Duration) bool {
	if timeout != 0 {
		if earliest, slack := time.Since(epoch)+timeout, timeout/64; d.due < earliest || d.due > earliest+slack {
			d.due = earliest + slack
			_ = d.setDeadline(epoch.Add(d.due)) // the transfer reports a closed connection
		}
	}
	// Checked last, or the new deadline could undo an interruption unseen.
	return !d.interrupted.Load()
}

func (d *deadline) clearDeadline() {
	d.due = 0
	_ = d.setDeadline(time.Time{})
}
