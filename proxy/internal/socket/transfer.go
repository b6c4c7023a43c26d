package socket

import (
	"io"
	"os"
	"syscall"
)

// transfer is the read or write under way on a connection.
type transfer struct {
	buffer []byte
	done   int
	err    error
	// try is bound once, as making it anew would allocate. It returns false to wait for the socket.
	try func(fd uintptr) bool
}

func (t *transfer) run(await func(func(uintptr) bool) error, p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	t.buffer, t.done, t.err = p, 0, nil
	if err := await(t.try); err != nil {
		t.err = err
	}
	t.buffer = nil
	return t.done, t.err
}

func (t *transfer) read(fd uintptr) bool {
	for {
		n, err := receive(fd, t.buffer)
		switch {
		case wouldBlock(err):
			return false
		case interrupted(err):
			continue
		case err != nil:
			t.err = os.NewSyscallError("read", err)
		case n == 0:
			t.err = io.EOF
		}
		t.done = n
		return true
	}
}

func (t *transfer) write(fd uintptr) bool {
	for t.done < len(t.buffer) {
		n, err := send(fd, t.buffer[t.done:])
		switch t.done += n; {
		case wouldBlock(err):
			return false
		case err != nil && !interrupted(err):
			t.err = os.NewSyscallError("write", err)
			return true
		}
	}
	return true
}

// Quiet reports whether a socket is open and has nothing to read. If not, it is unfit for further use.
func Quiet(fd uintptr) bool {
	var b [1]byte
	_, err := receive(fd, b[:])
	return wouldBlock(err)
}

// Quiet is [Quiet] for a connection that nothing else is reading.
func (c *Conn) Quiet() (quiet bool) {
	return c.raw.Control(func(fd uintptr) { quiet = Quiet(fd) }) == nil && quiet
}

func wouldBlock(err error) bool  { return err == syscall.EAGAIN } //nolint:errorlint // a bare errno
func interrupted(err error) bool { return err == syscall.EINTR }  //nolint:errorlint // a bare errno
