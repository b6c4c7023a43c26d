package proxy

import (
	"io"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// clientShare is how long, in all, a slow client may put off the end of a tail.
const clientShare = 250 * time.Millisecond

// tail is the rest of an answer whose end has something left to settle. That
// is done before the client gets the last bytes. A nil tail has nothing to do.
type tail struct {
	message.Stream
	// settle is not left to a slow client. release is, as its request is in flight until then.
	settle, release func()
	// outlast is how long to keep reading from the upstream after the client has left.
	outlast time.Duration

	clientTime *time.Timer
	share      time.Duration
	handedOver time.Time

	mu     sync.Mutex
	giveUp *time.Timer
	// finished keeps a late timer away from the stream, which by then serves another request.
	finished bool
}

func newTail(rest message.Stream, settle, release func()) *tail {
	t := &tail{Stream: rest, settle: sync.OnceFunc(settle), release: release, share: clientShare, handedOver: time.Now()}
	t.clientTime = time.AfterFunc(t.share, t.settle)
	return t
}

func (t *tail) Read(p []byte) (int, error) {
	t.clientTime.Stop()
	t.share -= time.Since(t.handedOver)
	n, err := t.Stream.Read(p)
	if t.handedOver = time.Now(); err != nil {
		t.settle()
		t.release()
	} else {
		t.clientTime.Reset(t.share)
	}
	return n, err
}

// Interrupt is put off, because a client that hangs up must not free a lock.
func (t *tail) Interrupt() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.giveUp != nil {
		return
	}
	t.giveUp = time.AfterFunc(t.outlast, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if !t.finished {
			t.Stream.Interrupt()
		}
	})
}

// finish reads what the client did not, and settles.
func (t *tail) finish() {
	if t == nil {
		return
	}
	t.clientTime.Stop()
	t.Interrupt()
	_, _ = io.Copy(io.Discard, t.Stream)
	t.settle()
	t.release()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finished = true
	t.giveUp.Stop()
}
