package socket

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
)

func pair(t *testing.T) (near *Conn, far net.Conn) {
	t.Parallel()
	accepted, far := testenv.Connect(t)
	return New(accepted), far
}

func TestTheDeadlineOfAnEarlierSilenceFailsNoLaterTransfer(t *testing.T) {
	near, far := pair(t)
	near.ReadTimeout, near.WriteTimeout = time.Millisecond, time.Millisecond
	_, err := near.Read(make([]byte, 1))
	require.True(t, IsTimeout(err), err)
	_, err = near.Write(make([]byte, 64<<20))
	require.True(t, IsTimeout(err), err)

	near.ReadTimeout, near.WriteTimeout = time.Minute, time.Minute
	go func() {
		_, _ = io.WriteString(far, "a")
		_, _ = io.Copy(io.Discard, far)
	}()
	_, err = near.Read(make([]byte, 1))
	assert.NoError(t, err)
	_, err = near.Write([]byte("b"))
	assert.NoError(t, err)
}

func TestAnInterruptionLastsUntilResume(t *testing.T) {
	near, far := pair(t)
	near.ReadTimeout = time.Hour
	go near.Interrupt()
	_, err := near.Read(make([]byte, 1))
	require.True(t, IsTimeout(err), err)

	_, _ = io.WriteString(far, "a")
	_, err = near.Read(make([]byte, 1))
	require.True(t, IsTimeout(err), err)
	near.Resume()
	_, err = near.Read(make([]byte, 1))
	assert.NoError(t, err)
}

func TestBothPartsArriveWholeWhereverTheSocketCutsThem(t *testing.T) {
	near, far := pair(t)
	text := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text)
	for _, cut := range []int{0, 1, len(text) / 2, len(text)} {
		sent := make(chan error)
		go func() { sent <- near.WriteBoth(text[:cut], text[cut:]) }()
		got := make([]byte, len(text))
		_, err := io.ReadFull(far, got)
		require.NoError(t, err)
		require.NoError(t, <-sent)
		require.True(t, bytes.Equal(text, got), "cut at %d", cut)
	}
}

// The reader takes far less in one timeout than the third of the buffer that would wake the writer.
func TestAWriteToASlowButSteadyReaderDoesNotTimeOut(t *testing.T) {
	near, far := pair(t)
	near.WriteTimeout = 2 * time.Second
	require.NoError(t, far.(*net.TCPConn).SetReadBuffer(64<<10))
	go func() {
		for range 60 {
			_, _ = io.CopyN(io.Discard, far, 16<<10)
			time.Sleep(50 * time.Millisecond)
		}
		_, _ = io.Copy(io.Discard, far)
	}()
	_, err := near.Write(make([]byte, 16<<20))
	require.NoError(t, err)
}
