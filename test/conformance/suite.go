package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

const (
	suite = "http-cache-tests@0.4.5"
	// client is what the suite sends its requests with. The suite itself allows any 2.x.
	client = "node-fetch@2.7.0"
)

const policy = `redis: {url: memory}
admin: {listen: "127.0.0.1:0"}
servers:
  suite:
    listen: 127.0.0.1:%d
    upstream: http://127.0.0.1:%d
    routes:
      - match: /*
        cache: %s
`

//go:embed run.mjs
var script []byte

// runSuite installs the suite and Sluice in dir, runs one through the other, and returns the verdicts as JSON.
func runSuite(ctx context.Context, dir, settings string) ([]byte, error) {
	in := func(name string) string { return filepath.Join(dir, name) }
	if err := execute(ctx, dir, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", suite, client); err != nil {
		return nil, err
	}
	if err := execute(ctx, "", "go", "build", "-o", in("sluice"), "github.com/sluice-proxy/sluice/cmd/sluice"); err != nil {
		return nil, err
	}
	front, back, err := freePorts()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(
		os.WriteFile(in("policy.yaml"), fmt.Appendf(nil, policy, front, back, settings), 0o600),
		os.WriteFile(in("run.mjs"), script, 0o600),
	); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		cancel(execute(ctx, dir, in("sluice"), "run", in("policy.yaml")))
	}()
	defer func() { cancel(nil); <-ended }()

	address := "127.0.0.1:" + strconv.Itoa(front)
	if err := awaitListener(ctx, address); err != nil {
		return nil, err
	}
	if err := execute(ctx, dir, "node", "run.mjs", "http://"+address, strconv.Itoa(back), "verdicts.json"); err != nil {
		return nil, errors.Join(err, context.Cause(ctx))
	}
	return os.ReadFile(in("verdicts.json"))
}

// execute runs a program to its end. Its output is shown only if it fails.
func execute(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}

func freePorts() (first, second int, err error) {
	var ports [2]int
	for i := range ports {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return 0, 0, err
		}
		defer listener.Close() // only at the end, so that the two differ
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports[0], ports[1], nil
}

func awaitListener(ctx context.Context, address string) error {
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", address); err == nil {
			return conn.Close()
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
