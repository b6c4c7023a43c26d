package redistest_test

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/redistest"
)

func TestRestartGivesAnEmptyServerOnTheSamePort(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	require.NoError(t, server.Client().Set(t.Context(), "key", "value", 0).Err())

	server.Stop()
	_, err := net.Dial("tcp", server.Addr)
	require.Error(t, err)

	server.Restart()
	keys, err := server.Client().DBSize(t.Context()).Result()
	require.NoError(t, err)
	require.Zero(t, keys)
}

func TestHungServerAcceptsButAnswersOnlyAfterResume(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Hang()
	conn, err := net.Dial("tcp", server.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	_, err = conn.Write([]byte("PING\r\n"))
	require.NoError(t, err)

	answer := make([]byte, len("+PONG"))
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	_, err = conn.Read(answer)
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)

	server.Resume()
	require.NoError(t, conn.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err = conn.Read(answer)
	require.NoError(t, err)
	require.Equal(t, "+PONG", string(answer))
}
