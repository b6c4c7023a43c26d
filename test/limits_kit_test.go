package test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// limited is two replicas, which its requests call in turn.
type limited struct {
	t        *testing.T
	a, b     *sluicetest.Replica
	store    sluicetest.Store
	upstream *sluicetest.Upstream
	sent     int
}

// eachLimited runs a test of a policy on each store.
func eachLimited(t *testing.T, policy string, test func(t *testing.T, l *limited)) {
	t.Helper()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		l := &limited{t: t, store: store, upstream: sluicetest.NewUpstream(t, streamOrAnswer)}
		l.a, l.b = store.Start(t, policy, l.upstream.URL)
		test(t, l)
	})
}

func limitedBy(limits string) string {
	return sluicetest.Routes("- {match: /*, limits: [" + limits + "]}")
}

// expect sends one GET for each status, and returns the last answer.
func (l *limited) expect(statuses []int, target string, headers ...string) (last sluicetest.Answer) {
	l.t.Helper()
	for _, status := range statuses {
		last = either(l.sent, l.a, l.b).Get(target, headers...).Expect(status)
		l.sent++
	}
	return last
}

// passes is n statuses of 200, and then a refusal.
func passes(n int) (statuses []int) {
	for range n {
		statuses = append(statuses, 200)
	}
	return append(statuses, 429)
}

func (l *limited) decisions(decision string) float64 {
	count := l.a.Metric("sluice_limit_decisions_total", `decision="`+decision+`"`)
	if l.a != l.b {
		count += l.b.Metric("sluice_limit_decisions_total", `decision="`+decision+`"`)
	}
	return count
}

// beginGet sends a request and leaves its answer unread.
func beginGet(t *testing.T, replica *sluicetest.Replica, target string) net.Conn {
	t.Helper()
	conn := replica.Dial()
	_, err := io.WriteString(conn, wireHead("GET "+target))
	require.NoError(t, err)
	return conn
}

func requireStatusOn(t *testing.T, conn net.Conn, status int) {
	t.Helper()
	line, err := bufio.NewReader(conn).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, fmt.Sprintf(" %d ", status))
}

// holdPermit keeps a stream open until its connection is closed.
func holdPermit(t *testing.T, replica *sluicetest.Replica) net.Conn {
	t.Helper()
	conn := beginGet(t, replica, "/held")
	requireStatusOn(t, conn, 200)
	return conn
}

// nextMidnight returns the end of the UTC day. It waits out a day's last minute, so that a quota
// does not start anew during a test.
func nextMidnight() time.Time {
	const day = 24 * time.Hour
	midnight := time.Now().Truncate(day).Add(day)
	if left := time.Until(midnight); left < time.Minute {
		time.Sleep(left)
		return midnight.Add(day)
	}
	return midnight
}
