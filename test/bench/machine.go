package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"

	"github.com/prometheus/procfs"
)

const module = "github.com/sluice-proxy/sluice"

// machine is what all trials share.
type machine struct {
	proxyCores, loadCores string // as taskset lists them
	binDir                string
	peers                 []peer // those asked for that can run here
}

// prepareMachine checks that the peers can run here, and puts those written in Go on PATH.
func prepareMachine(ctx context.Context, opts options) (machine, error) {
	self, err := procfs.Self()
	if err != nil {
		return machine{}, fmt.Errorf("the benchmark needs Linux: %w", err)
	}
	status, err := self.NewStatus()
	if err != nil {
		return machine{}, err
	}
	cores := status.CpusAllowedList
	if len(cores) < 2 {
		return machine{}, errors.New("the benchmark needs two cores")
	}
	if err := shareFileLimit(); err != nil {
		return machine{}, err
	}
	binDir, err := os.MkdirTemp("", "sluice-bench-")
	if err != nil {
		return machine{}, err
	}
	m := machine{proxyCores: fmt.Sprint(cores[0]), loadCores: fmt.Sprint(cores[1]), binDir: binDir}
	if err := m.provide(ctx, opts); err != nil {
		m.close()
		return machine{}, err
	}
	return m, nil
}

// shareFileLimit gives child processes the limit on open files that Go raised for this one.
func shareFileLimit() error {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit)
}

func (m *machine) provide(ctx context.Context, opts options) error {
	// Debian keeps nginx in /usr/sbin, which only root has on PATH.
	if err := os.Setenv("PATH", m.binDir+":"+os.Getenv("PATH")+":/usr/sbin"); err != nil {
		return err
	}
	if err := checkNeeds(opts); err != nil {
		return err
	}
	if m.peers = installed(opts.peers); len(m.peers) == 0 {
		return errors.New("none of the peers is installed")
	}
	args := []string{"build", "-trimpath", "-tags", "grpcnotrace", "-o", m.binDir, module + "/test/bench/pacer", module + "/test/bench/relay"}
	for _, p := range m.peers {
		if p.build != "" {
			args = append(args, p.build)
		}
	}
	log.Print("building")
	build := exec.CommandContext(ctx, "go", args...)
	build.Env = append(os.Environ(), "CGO_ENABLED=0") // as a release is built
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building: %w\n%s", err, out)
	}
	return nil
}

// unpinned returns the machine with both cores open to every process.
func (m machine) unpinned() machine {
	both := m.proxyCores + "," + m.loadCores
	m.proxyCores, m.loadCores = both, both
	return m
}

func (m machine) close() { os.RemoveAll(m.binDir) }

// pickAddresses sets each address to a different free port on loopback.
func pickAddresses(addresses ...*netip.AddrPort) error {
	for _, address := range addresses {
		listener, err := net.Listen("tcp4", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close() // held to the end, so that no port is picked twice
		*address = netip.MustParseAddrPort(listener.Addr().String())
	}
	return nil
}
