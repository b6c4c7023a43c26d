package sluicetest

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice-proxy/sluice/internal/testenv"
)

// Eventually waits until done reports true. It calls done on the test's goroutine, so done may fail
// the test, and seldom enough for its requests to stay under a limit of 100 a second.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testenv.Patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Together sends n requests at once and returns their answers, in the order of i.
func Together(t testing.TB, n int, send func(i int) (Answer, error)) []Answer {
	t.Helper()
	answers := make([]Answer, n)
	var senders sync.WaitGroup
	for i := range n {
		senders.Go(func() {
			var err error
			answers[i], err = send(i)
			assert.NoError(t, err)
		})
	}
	senders.Wait()
	return answers
}
