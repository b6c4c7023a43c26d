package testenv

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

// Process is a child process that ends with its test.
type Process struct {
	t      testing.TB
	cmd    *exec.Cmd
	output output
	exited chan struct{}
}

// Start runs cmd and collects its standard output and error. The process is killed when the test
// ends, and on Linux also when the test binary crashes or times out.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	dieWithParent(cmd)
	if err := cmd.Start(); err != nil {
		t.Fatalf("start %s: %v", cmd.Path, err)
	}
	go func() {
		_ = cmd.Wait() // Process.Wait reads the outcome from ProcessState.
		close(p.exited)
	}()
	t.Cleanup(p.Kill)
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Output returns what the process has written so far.
func (p *Process) Output() string { return p.output.String() }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		p.t.Errorf("send %v to %s: %v", signal, p.cmd.Path, err)
	}
}

// Kill ends the process at once, and waits until it is gone.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Wait waits for the process to end and returns its exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s did not exit:\n%s", p.cmd.Path, p.Output())
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await waits until ready reports true. The test fails, showing the output, if the process ends first.
func (p *Process) Await(what string, ready func() bool) {
	p.t.Helper()
	deadline := time.After(Patience)
	for !ready() {
		select {
		case <-p.exited:
			if !ready() {
				p.t.Fatalf("%s exited before %s:\n%s", p.cmd.Path, what, p.Output())
			}
		case <-deadline:
			p.t.Fatalf("%s: gave up waiting until %s:\n%s", p.cmd.Path, what, p.Output())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// output is a buffer that can be read while a process writes to it.
type output struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (o *output) Write(data []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.Write(data)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buffer.String()
}
