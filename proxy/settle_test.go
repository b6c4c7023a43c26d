package proxy

import (
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// endedStream has nothing more to give.
type endedStream struct{ message.Stream }

func (endedStream) Read([]byte) (int, error) { return 0, io.EOF }
func (endedStream) Interrupt()               {}

// The upstream may commit a write at the end of its answer, long after a slow client's share ran out.
func TestATailSettlesAgainAtItsEnd(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		calls := make(chan string, 4)
		rest := newTail(endedStream{}, 0, func() { calls <- "settle" }, func() { calls <- "release" })
		time.Sleep(2 * clientShare)
		require.Equal(t, "settle", <-calls)
		_, err := rest.Read(nil)
		require.ErrorIs(t, err, io.EOF)
		require.Len(t, calls, 2)
		rest.finish()
		assert.Equal(t, []string{"settle", "release"}, []string{<-calls, <-calls})
		assert.Empty(t, calls)
	})
}

func TestAnUnreadStatusDocumentDoesNotEndALock(t *testing.T) {
	t.Parallel()
	p := poller{Poll: &policy.Poll{Field: "state", WhileValue: []string{"running"}}}
	tooLarge := message.Body{Rest: endedStream{}, Length: maxPollBody + 1}
	assert.Equal(t, unknown, p.judge(&message.Response{Status: http.StatusOK, Body: tooLarge}))
	assert.Equal(t, ended, p.judge(&message.Response{Status: http.StatusNoContent}))
}
