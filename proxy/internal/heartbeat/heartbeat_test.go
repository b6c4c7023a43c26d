package heartbeat

import (
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/stretchr/testify/require"
)

// manualClock has one timer, which the test fires by calling fire.
type manualClock struct {
	clockwork.Clock
	clockwork.Timer
	fire func()
	// settings counts the times that the timer was set.
	settings int
}

func (c *manualClock) AfterFunc(_ time.Duration, f func()) clockwork.Timer {
	c.fire, c.settings = f, c.settings+1
	return c
}

func (c *manualClock) Reset(time.Duration) bool { c.settings++; return false }
func (*manualClock) Stop() bool                 { return false }

func TestATaskRepeatsUntilItEndsOrIsStopped(t *testing.T) {
	clock, beats := new(manualClock), 0
	stop := Every(clock, time.Second, func() bool { beats++; return beats < 2 })
	clock.fire()
	clock.fire()
	require.Equal(t, 2, clock.settings)

	stop()
	clock.fire() // It was due already.
	require.Equal(t, 2, beats)
}

func TestALateBeatDoesNotPutOffTheNextTask(t *testing.T) {
	var h Heartbeat[taskFunc]
	clock, nextRan := new(manualClock), false
	h.Start(clock, time.Second, func() bool {
		h.Stop()
		h.Start(clock, time.Second, func() bool { nextRan = true; return true })
		return true
	})
	clock.fire()
	require.Equal(t, 2, clock.settings)
	clock.fire()
	require.True(t, nextRan)
}
