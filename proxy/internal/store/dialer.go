package store

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

// dialer opens connections to Redis.
type dialer struct {
	tls atomic.Pointer[tls.Config]
	// era changes with each pause. A connection from before it may be dead
	// without a sign, or lead to a primary that no longer is one.
	era atomic.Uint32
}

// LoadTLS reads the files that new connections will use, if there are any.
func (s *Store) LoadTLS(settings *policy.ClientTLS) error {
	if settings == nil {
		return nil
	}
	config, err := settings.Config()
	if err != nil {
		return fmt.Errorf("redis.tls: %w", err)
	}
	s.dialer.tls.Store(config)
	return nil
}

func (d *dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	var grace time.Duration
	if deadline, ok := ctx.Deadline(); ok { // one redis.timeout away
		grace = time.Until(deadline) / 5
	}
	stream, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	plain := &patientConn{Conn: socket.New(stream.(socket.Stream)), grace: grace, opened: time.Now()}
	c := &conn{Conn: plain, socket: plain.Conn, dialer: d, era: d.era.Load()}
	if config := d.tls.Load().Clone(); config != nil {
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
	socket *socket.Conn
	dialer *dialer
	era    uint32
}

// SyscallConn is how go-redis checks a pooled connection before each use. An error makes it dial anew.
// The check is made here: go-redis's own system call would wake the runtime's monitor on an idle process.
func (c *conn) SyscallConn() (syscall.RawConn, error) {
	if c.era != c.dialer.era.Load() || !c.socket.Quiet() {
		return nil, net.ErrClosed
	}
	return checked{}, nil
}

// checked is a socket with nothing left to look at.
type checked struct{}

func (checked) Control(func(uintptr)) error    { return nil }
func (checked) Read(func(uintptr) bool) error  { return nil }
func (checked) Write(func(uintptr) bool) error { return nil }

// patientConn tries once more before it reports a timeout. Go fails a read or
// write whose deadline has passed without trying it, so a process that was short
// of CPU would blame Redis for a reply that is there, or was never asked for.
type patientConn struct {
	*socket.Conn
	// grace is the least time that Redis gets to answer, however late it was asked.
	grace  time.Duration
	opened time.Time
	// wrote is the time from opened to the last write. Closing TLS writes, from any goroutine.
	wrote atomic.Int64
}

const lastLook = time.Millisecond

func (c *patientConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) && c.SetWriteDeadline(time.Now().Add(lastLook)) == nil {
		var rest int
		rest, err = c.Conn.Write(p[n:])
		n += rest
	}
	c.wrote.Store(int64(time.Since(c.opened)))
	return n, err
}

func (c *patientConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n == 0 && errors.Is(err, os.ErrDeadlineExceeded) {
		waited := time.Since(c.opened) - time.Duration(c.wrote.Load())
		if c.SetReadDeadline(time.Now().Add(max(lastLook, c.grace-waited))) == nil {
			return c.Conn.Read(p)
		}
	}
	return n, err
}
