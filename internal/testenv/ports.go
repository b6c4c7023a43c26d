package testenv

import (
	"net"
	"os"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

// Ports come from below the ephemeral range (32768 and up on Linux, 49152 elsewhere), so the
// kernel never gives one to an outgoing connection while its server is not listening.
const (
	firstPort = 20000
	blockSize = 100
	blocks    = 120
)

// ports is the block that this process draws from. A process owns a block by listening on its
// first port, a claim that other processes see and that the kernel withdraws on exit.
var ports struct {
	sync.Mutex
	claims    []net.Listener
	next, end int
}

// FreeAddr returns a loopback address that nothing listens on. No other call gets the same one,
// in this process or in any test process that runs beside it.
func FreeAddr(t testing.TB) string {
	t.Helper()
	ports.Lock()
	defer ports.Unlock()
	for ports.next < ports.end || claimBlock() {
		addr := loopback(ports.next)
		ports.next++
		if isFree(addr) {
			return addr
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+blocks*blockSize)
	return ""
}

func claimBlock() bool {
	for i := range blocks {
		first := firstPort + (os.Getpid()+i)%blocks*blockSize
		if claim, err := net.Listen("tcp", loopback(first)); err == nil {
			ports.claims = append(ports.claims, claim)
			ports.next, ports.end = first+1, first+blockSize
			return true
		}
	}
	return false
}

// isFree tries the address. It holds off forks meanwhile, because a child that inherited the
// listener would keep the port busy until its exec.
func isFree(addr string) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", addr)
	return err == nil && listener.Close() == nil
}

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}
