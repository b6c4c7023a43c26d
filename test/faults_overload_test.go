package test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// addressFlood asks for a cached page, each time from the next of a million addresses. Every
// tenth request is a flooder's, whose budget is soon spent.
type addressFlood struct{ sent, flooderAdmitted atomic.Int64 }

func (f *addressFlood) run(ctx context.Context, conn net.Conn) error {
	const addresses = 1_000_000
	answers := bufio.NewReader(conn)
	for ctx.Err() == nil {
		n := f.sent.Add(1)
		flooder, target, address := n%10 == 0, "/pages/popular", n%addresses
		if flooder {
			target = "/exact/flooder"
		}
		if _, err := fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: %s\r\nX-Forwarded-For: 10.%d.%d.%d\r\n\r\n",
			target, sluicetest.Host, address>>16, address>>8&255, address&255); err != nil {
			return err
		}
		answer, err := http.ReadResponse(answers, nil)
		if err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, answer.Body); err != nil {
			return err
		}
		switch status := answer.StatusCode; {
		case flooder && status == http.StatusOK:
			f.flooderAdmitted.Add(1)
		case flooder && status != http.StatusTooManyRequests, !flooder && status != http.StatusOK:
			return fmt.Errorf("%s got %d", target, status)
		}
	}
	return nil
}

// It is not parallel, since it takes all the CPU that it can get.
func TestOverloadIsNotAnOutage(t *testing.T) {
	slowFault(t)
	const (
		timeout     = 250 * time.Millisecond
		connections = 500
		freezes     = 15
	)
	replica := sluicetest.Start(t, mixedPolicy(timeout, time.Hour), sluicetest.Env{
		"REDIS_URL": sluicetest.RedisStore(t).Redis.URL(), "UPSTREAM": startMixedUpstream(t).url, "GOMAXPROCS": "1",
	})
	awaitHit(t, replica, "/pages/popular")

	var (
		flood   addressFlood
		senders sync.WaitGroup
	)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	for range connections {
		conn := replica.Dial()
		senders.Go(func() { assert.NoError(t, flood.run(ctx, conn)) })
	}
	// A freeze is what a container's CPU quota does. They last from just over one timeout to almost two.
	for n := range freezes {
		goal := flood.sent.Load() + 4*connections
		sluicetest.Eventually(t, "the flood went on", func() bool { return flood.sent.Load() >= goal })
		replica.Signal(syscall.SIGSTOP)
		time.Sleep(timeout + time.Duration(1+n*n)*time.Millisecond)
		replica.Signal(syscall.SIGCONT)
	}
	stop()
	senders.Wait()

	t.Logf("%d requests", flood.sent.Load())
	assert.Empty(t, replica.Logs(warning))
	assert.Zero(t, pausesOf(replica))
	assert.Zero(t, replica.Metric("sluice_redis_errors_total"))
	require.EqualValues(t, exactBudget, flood.flooderAdmitted.Load())
}
