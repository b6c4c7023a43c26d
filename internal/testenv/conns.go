package testenv

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

// Connect returns both ends of a connection on loopback, which the test's end closes.
func Connect(t testing.TB) (accepted *net.TCPConn, dialled net.Conn) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	defer listener.Close()
	dialled, err = net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err = listener.AcceptTCP()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return accepted, dialled
}
