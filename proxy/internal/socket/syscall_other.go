//go:build !linux

package socket

import "syscall"

func receive(fd uintptr, p []byte) (int, error) {
	n, err := syscall.Read(int(fd), p)
	return max(n, 0), err
}

func send(fd uintptr, p, _ []byte) (int, error) {
	n, err := syscall.Write(int(fd), p)
	return max(n, 0), err
}

// Unacknowledged returns 0: only Linux tells.
func (c *Conn) Unacknowledged() int { return 0 }
