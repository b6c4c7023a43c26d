package main

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

const (
	startTimeout = 10 * time.Second
	pollInterval = 10 * time.Millisecond
)

// pinned returns a command that runs on one core, and that the kernel kills
// when this process ends, however it ends.
func pinned(ctx context.Context, core uint64, dir string, argv ...string) *exec.Cmd {
	wrapper := []string{"--pdeathsig", "KILL", "taskset", "--cpu-list", strconv.FormatUint(core, 10)}
	cmd := exec.CommandContext(ctx, "setpriv", append(wrapper, argv...)...)
	cmd.Dir = dir
	return cmd
}

// server is a running program. It must be a single process: only that one is measured and stopped.
type server struct {
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// startServer starts cmd and waits until it listens on address.
func startServer(cmd *exec.Cmd, address netip.AddrPort) (*server, error) {
	output, err := os.CreateTemp(cmd.Dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	s := &server{cmd: cmd, logFile: output.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // being killed is the normal end
		close(s.exited)
	}()

	timeout := time.After(startTimeout)
	for {
		select {
		case <-s.exited:
			return nil, fmt.Errorf("%s: %s\n%s", cmd, cmd.ProcessState, s.log())
		case <-timeout:
			s.stop()
			return nil, fmt.Errorf("%s: not listening after %s\n%s", cmd, startTimeout, s.log())
		case <-time.After(pollInterval):
			if conn, err := net.DialTimeout("tcp", address.String(), time.Second); err == nil {
				conn.Close()
				return s, nil
			}
		}
	}
}

// await polls until a server is ready.
func await(ctx context.Context, what string, ready func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for !ready() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func (s *server) stop() {
	_ = s.cmd.Process.Kill() // fails only if it has ended already
	<-s.exited
}

func (s *server) log() string {
	text, err := os.ReadFile(s.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// usage is what a server has consumed since it started.
type usage struct {
	cpuSeconds float64
	peakRSS    uint64
}

func (s *server) usage() (usage, error) {
	proc, err := procfs.NewProc(s.cmd.Process.Pid)
	if err != nil {
		return usage{}, fmt.Errorf("%s has ended: %w\n%s", s.cmd, err, s.log())
	}
	stat, err := proc.Stat()
	if err != nil {
		return usage{}, err
	}
	status, err := proc.NewStatus()
	return usage{cpuSeconds: stat.CPUTime(), peakRSS: status.VmHWM}, err
}
