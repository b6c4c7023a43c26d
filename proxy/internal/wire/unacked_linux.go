package wire

import "golang.org/x/sys/unix"

// Unacknowledged returns how many written bytes are known not to have been acknowledged by the peer.
func (c *Conn) Unacknowledged() (n int) {
	_ = c.socket.Control(func(fd uintptr) { n, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	return n
}
