package wire

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

// relay is Sluice's place between the sender of a body and its receiver. It is also the body's stream.
type relay struct {
	BodyReader
	sender, receiver net.Conn
	in, out          *socket.Conn
	reader           *bufio.Reader
	copied           bool
}

func newRelay(t *testing.T) *relay {
	r := new(relay)
	r.in, r.sender = connect(t)
	r.out, r.receiver = connect(t)
	r.reader = bufio.NewReader(r.in)
	return r
}

func connect(t *testing.T) (near *socket.Conn, far net.Conn) {
	accepted, far := testenv.Connect(t)
	near = socket.New(accepted)
	near.ReadTimeout, near.WriteTimeout = testenv.Patience, testenv.Patience
	return near, far
}

func (r *relay) Read(p []byte) (int, error) {
	r.copied = true
	return r.BodyReader.Read(p)
}

func (r *relay) Interrupt() { r.in.Interrupt() }

// pass sends on a body of the given length, and then closes the way to the receiver.
func (r *relay) pass(pipes *socket.Pipes, length int) error {
	defer r.out.Close()
	r.BodyReader = NewBodyReader(r.reader, int64(length), Plain)
	r.SpliceFrom(r.in)
	w := Writer{Pipes: pipes}
	return w.Send(r.out, &message.Body{Rest: r, Length: int64(length)}, Plain)
}

func (r *relay) send(text []byte) {
	go func() {
		_, _ = r.sender.Write(text)
		_ = r.sender.Close()
	}()
}

func (r *relay) receive() <-chan []byte {
	received := make(chan []byte, 1)
	go func() {
		text, _ := io.ReadAll(r.receiver)
		received <- text
	}()
	return received
}

func noise(size int) []byte {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(text)
	return text
}

// overBuffers is more than the sockets on the way can hold.
const overBuffers = 64 << 20

// requirePasses checks that a body arrives whole, and that the message after it stays unread.
func requirePasses(t *testing.T, pipes *socket.Pipes, size int) (spliced bool) {
	t.Helper()
	r, body := newRelay(t), noise(size)
	r.send(append(body[:size:size], "next"...))
	_, err := r.reader.Peek(1) // as after a head, the start of the body is in the buffer
	require.NoError(t, err)
	received := r.receive()
	require.NoError(t, r.pass(pipes, size))
	require.True(t, bytes.Equal(body, <-received), "a body of %d bytes", size)
	next, err := io.ReadAll(r.reader)
	require.NoError(t, err)
	require.Equal(t, "next", string(next))
	return !r.copied
}

func TestALargeBodyIsSplicedByteForByte(t *testing.T) {
	pipes := socket.NewPipes(1)
	assert.False(t, requirePasses(t, pipes, minSplice-1))
	for _, size := range []int{minSplice, 1<<20 + 1, 20_000_003} {
		assert.True(t, requirePasses(t, pipes, size))
	}
}

func TestABodyIsCopiedWhileEveryPipeIsInUse(t *testing.T) {
	pipes := socket.NewPipes(1)
	taken := pipes.Take()
	assert.False(t, requirePasses(t, pipes, 1<<20))
	pipes.Release(taken)
	assert.True(t, requirePasses(t, pipes, 1<<20))
}

func TestAFailedSpliceBlamesTheRightSideAndLeavesNothingInThePipe(t *testing.T) {
	body := noise(overBuffers)
	for name, test := range map[string]struct {
		stage    func(*relay)
		bySender bool
		want     error
	}{
		"the body is cut":   {func(r *relay) { r.send(body[:100_000]); r.receive() }, true, io.ErrUnexpectedEOF},
		"the sender stalls": {func(r *relay) { r.in.ReadTimeout = time.Millisecond }, true, os.ErrDeadlineExceeded},
		"it is interrupted": {func(r *relay) {
			r.in.ReadTimeout = time.Hour
			go func() {
				_, _ = r.sender.Write(body[:1])
				_, _ = r.receiver.Read(make([]byte, 1))
				r.Interrupt()
			}()
		}, true, os.ErrDeadlineExceeded},
		"the receiver stalls": {func(r *relay) { r.send(body); r.out.WriteTimeout = time.Millisecond }, false, os.ErrDeadlineExceeded},
		"the receiver leaves": {func(r *relay) { r.send(body); _ = r.receiver.Close() }, false, nil},
	} {
		t.Run(name, func(t *testing.T) {
			r, pipes := newRelay(t), socket.NewPipes(1)
			test.stage(r)
			err := r.pass(pipes, len(body))
			require.Error(t, err)
			if test.want != nil {
				assert.ErrorIs(t, err, test.want)
			}
			assert.Equal(t, test.bySender, errors.As(err, new(SourceError)))
			assert.False(t, r.copied)
			assert.True(t, requirePasses(t, pipes, 1<<20))
		})
	}
}
