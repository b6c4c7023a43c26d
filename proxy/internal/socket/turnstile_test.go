package socket

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// On one processor, busy goroutines that only yielded would take thousands of turns before the sleeper got one.
func TestACrowdAtTheTurnstileStarvesNoSleeper(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	gate, err := NewTurnstile()
	require.NoError(t, err)
	defer gate.Close()
	out, in, err := os.Pipe()
	require.NoError(t, err)
	defer out.Close()
	defer in.Close()

	const wakeUps, turnsPerWrite = 20, 40
	var turns atomic.Int64
	var done atomic.Bool
	var crowd sync.WaitGroup
	for range 8 {
		crowd.Go(func() {
			for !done.Load() {
				if gate.Pass(); turns.Add(1)%turnsPerWrite == 0 {
					_, _ = in.Write([]byte{0})
				}
			}
		})
	}
	for range wakeUps {
		_, err := out.Read(make([]byte, 4096))
		require.NoError(t, err)
	}
	done.Store(true)
	crowd.Wait()
	assert.LessOrEqual(t, turns.Load(), int64(25*wakeUps*turnsPerWrite)) // starved, it is about a million
}
