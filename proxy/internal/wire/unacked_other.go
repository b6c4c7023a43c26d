//go:build !linux

package wire

// Unacknowledged returns 0: only Linux tells.
func (c *Conn) Unacknowledged() int { return 0 }
