// Package socket is a stream socket made for a proxy: cheap system calls, and
// timeouts that measure silence.
package socket

import (
	"errors"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"
)

// Conn is a connection whose reads and writes fail after a silence, however
// long the transfer. It belongs below TLS, which cannot resume a timed-out write.
type Conn struct {
	Stream
	// ReadTimeout and WriteTimeout belong to the goroutine that reads or writes.
	// Zero leaves the deadline to the caller.
	ReadTimeout, WriteTimeout time.Duration

	raw              syscall.RawConn
	reading, writing transfer
	readBy, writeBy  deadline
	interrupted      atomic.Bool
}

// Stream is a TCP or Unix connection.
type Stream interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
}

// New wraps a connection.
func New(stream Stream) *Conn {
	raw, _ := stream.SyscallConn() // fails only for a nil connection
	c := &Conn{Stream: stream, raw: raw}
	c.reading.try, c.writing.try = c.reading.read, c.writing.write
	return c
}

var epoch = time.Now()

// deadline is a time since epoch. It is set a little late, so that a busy
// connection moves its timer now and then instead of on every call.
type deadline time.Duration

func (d *deadline) renew(timeout time.Duration) (at time.Time, moved bool) {
	if timeout == 0 {
		return at, false
	}
	earliest, slack := deadline(time.Since(epoch)+timeout), deadline(timeout/64)
	if earliest <= *d && *d <= earliest+slack {
		return at, false
	}
	*d = earliest + slack
	return epoch.Add(time.Duration(*d)), true
}

func (c *Conn) beforeRead() error {
	if at, moved := c.readBy.renew(c.ReadTimeout); moved {
		_ = c.SetReadDeadline(at) // the read reports a closed connection
	}
	// Checked last, or the new deadline could undo an interruption unseen.
	if c.interrupted.Load() {
		return os.ErrDeadlineExceeded
	}
	return nil
}

func (c *Conn) Read(p []byte) (int, error) {
	if err := c.beforeRead(); err != nil {
		return 0, err
	}
	return c.reading.run(c.raw.Read, p)
}

func (c *Conn) Write(p []byte) (written int, err error) {
	for {
		c.beforeWrite()
		n, err := c.writing.run(c.raw.Write, p[written:])
		if written += n; n == 0 || !IsTimeout(err) {
			return written, err
		}
	}
}

// WriteBuffers writes all of buffers, in one system call if the socket takes them.
func (c *Conn) WriteBuffers(buffers *net.Buffers) error {
	for {
		c.beforeWrite()
		if n, err := buffers.WriteTo(c.Stream); n == 0 || !IsTimeout(err) {
			return err
		}
	}
}

func (c *Conn) beforeWrite() {
	if at, moved := c.writeBy.renew(c.WriteTimeout); moved {
		_ = c.SetWriteDeadline(at) // the write reports a closed connection
	}
}

// Interrupt makes reads time out at once, until Resume. Any goroutine may call it.
func (c *Conn) Interrupt() {
	c.interrupted.Store(true)
	_ = c.SetReadDeadline(epoch)
}

// Resume clears any interruption and read deadline. No read may be under way.
func (c *Conn) Resume() {
	c.interrupted.Store(false)
	c.readBy = 0
	_ = c.SetReadDeadline(time.Time{})
}

// Untime leaves all further deadlines to the caller.
func (c *Conn) Untime() {
	c.ReadTimeout, c.WriteTimeout = 0, 0
	c.Resume()
	_ = c.SetWriteDeadline(time.Time{})
}

// Await calls ready with the socket's descriptor, and again whenever there is
// news on the socket, until it returns true or the read times out.
func (c *Conn) Await(ready func(fd uintptr) bool) error {
	if err := c.beforeRead(); err != nil {
		return err
	}
	return c.raw.Read(ready)
}

// IsTimeout reports whether err is a deadline passing.
func IsTimeout(err error) bool {
	if err == nil {
		return false
	}
	var timeout interface{ Timeout() bool }
	return errors.As(err, &timeout) && timeout.Timeout()
}
