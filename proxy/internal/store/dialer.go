package store

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

// dialer opens connections to Redis.
type dialer struct {
	tls *tls.Config
	// era changes with each pause. A connection from before it may be dead
	// without a sign, or lead to a primary that no longer is one.
	era atomic.Uint32
}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	stream, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	plain := patientConn{socket.New(stream.(socket.Stream))}
	c := &conn{Conn: plain, socket: plain, dialer: d, era: d.era.Load()}
	if d.tls != nil {
		config := d.tls.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(address)
		}
		secured := tls.Client(plain, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = stream.Close()
			return nil, err
		}
		c.Conn = secured
	}
	return c, nil
}

type conn struct {
	net.Conn
	socket syscall.Conn
	dialer *dialer
	era    uint32
}

// SyscallConn is how go-redis checks a pooled connection before each use. An error makes it dial anew.
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	if c.era != c.dialer.era.Load() {
		return nil, net.ErrClosed
	}
	return c.socket.SyscallConn()
}

// patientConn looks once more before it reports a timeout. Go fails a read
// whose deadline has passed without trying it, so a process that was short of
// CPU would blame Redis for a reply that is already there.
type patientConn struct{ *socket.Conn }

const lastLook = time.Millisecond

func (c patientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) && c.SetReadDeadline(time.Now().Add(lastLook)) == nil {
		return c.Conn.Read(p)
	}
	return n, err
}
