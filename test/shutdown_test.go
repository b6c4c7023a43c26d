package test

import (
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// stoppable is a replica whose upstream answers /slow only once release is closed.
type stoppable struct {
	edge
	arrived, release chan struct{}
}

func startStoppable(t *testing.T, protocol, shutdown string) stoppable {
	s := stoppable{arrived: make(chan struct{}, 16), release: make(chan struct{})}
	upstream := sluicetest.NewUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			s.arrived <- struct{}{}
			select {
			case <-s.release:
			case <-t.Context().Done():
			}
		}
	})
	id := newIdentity(t, "127.0.0.1")
	policy := forwardingPolicy(tlsSetting(id)) + "\nshutdown: {" + shutdown + "}\n"
	s.edge = edgeOf(t, sluicetest.Start(t, policy, sluicetest.Env{"UPSTREAM": upstream.URL}), id, protocol)
	return s
}

// beginSlow returns once a request is with the upstream.
func (s stoppable) beginSlow() <-chan error {
	outcome := make(chan error, 1)
	go func() { outcome <- s.post("/slow") }()
	awaitSignal(s.t, s.arrived)
	return outcome
}

func withdraw(t *testing.T, replica *sluicetest.Replica) {
	t.Helper()
	replica.Signal(syscall.SIGTERM)
	sluicetest.Eventually(t, "readiness failed", func() bool { return replica.Admin.Get("/readyz").Status == 503 })
	replica.Admin.Get("/healthz").Expect(200)
}

func awaitNotListening(t *testing.T, replica *sluicetest.Replica) {
	t.Helper()
	sluicetest.Eventually(t, "it stopped listening", func() bool {
		conn, err := net.Dial("tcp", replica.Addr)
		if err == nil {
			_ = conn.Close()
		}
		return err != nil
	})
}

func TestShutdownUnderLoadFailsNoRequest(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		const delay = 5 * time.Second
		s := startStoppable(t, protocol, "delay: "+delay.String())
		slow, load := s.beginSlow(), startCallers(t, s.edge, "/")
		signalled := time.Now()
		withdraw(t, s.replica)
		load.awaitMore() // a balancer takes a while to notice
		load.stop()

		awaitNotListening(t, s.replica)
		assert.GreaterOrEqual(t, time.Since(signalled), delay)
		close(s.release)
		require.NoError(t, <-slow)
		assert.Zero(t, s.replica.Wait())
		assert.Empty(t, s.replica.Logs(warning))
	})
}

func TestShutdownDoesNotWaitForIdleConnections(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		s := startStoppable(t, protocol, "timeout: 1h")
		s.replica.Dial()
		require.NoError(t, s.post("/"))
		assert.Zero(t, s.replica.Stop())
	})
}

func TestShutdownTimeoutCutsRequestsOff(t *testing.T) {
	t.Parallel()
	eachProtocol(t, func(t *testing.T, protocol string) {
		s := startStoppable(t, protocol, "timeout: 300ms")
		slow := s.beginSlow()
		assert.Zero(t, s.replica.Stop())
		require.Error(t, <-slow)
		assert.Contains(t, s.replica.AwaitLogs(1, warning)[0]["msg"], "shutdown.timeout")
	})
}

func TestRollingUpdateFinishesALockedRequest(t *testing.T) {
	t.Parallel()
	j := startJobs(t, sluicetest.RedisStore(t), "lease: "+shortLease.String())
	client, work := j.begin()
	withdraw(t, j.a)
	awaitNotListening(t, j.a)
	j.requireHeldFor(2 * shortLease) // the draining replica still renews it

	work.answer(200)
	response, _ := client.answer(t, "POST")
	assert.Equal(t, 200, response.StatusCode)
	assert.True(t, response.Close)
	j.requireFree()
	assert.Zero(t, j.a.Wait())
}
