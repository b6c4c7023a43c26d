// Package test checks the built binary end to end, against real Redis servers.
// What several files of tests share is in the files that end in kit_test.go.
package test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

var warning = sluicetest.Log{"level": "WARN"}

func either(i int, even, odd *sluicetest.Replica) *sluicetest.Replica {
	if i%2 == 0 {
		return even
	}
	return odd
}

func from(client string) string { return "X-Forwarded-For: " + client }

// awaitHit repeats a GET until the cache answers it. An entry may reach Redis after the answer that
// filled it has reached the client.
func awaitHit(t *testing.T, replica *sluicetest.Replica, target string, headers ...string) (answer sluicetest.Answer) {
	t.Helper()
	sluicetest.Eventually(t, target+" was cached", func() bool {
		answer = replica.Get(target, headers...)
		return answer.Hit()
	})
	return answer
}

// requireLeft checks what is left of a lifetime that began during the test.
func requireLeft(t *testing.T, lifetime, left time.Duration) {
	t.Helper()
	require.LessOrEqual(t, left, lifetime)
	require.Greater(t, left, lifetime-15*time.Second)
}

// requireProblem checks one of Sluice's own answers.
func requireProblem(t *testing.T, answer sluicetest.Answer, status int) {
	t.Helper()
	answer.Expect(status)
	require.Equal(t, "application/problem+json", answer.Header.Get("Content-Type"))
	require.Regexp(t, "^[0-9a-f]{32}$", answer.Header.Get("X-Trace-Id"))
	var problem struct {
		Title  string
		Status int
	}
	require.NoError(t, json.Unmarshal([]byte(answer.Body), &problem))
	require.Equal(t, status, problem.Status)
	require.NotEmpty(t, problem.Title)
}

// requireRefusal checks that one of Sluice's own answers gives a cause, and no address.
func requireRefusal(t *testing.T, answer sluicetest.Answer, status int, detail string) {
	t.Helper()
	requireProblem(t, answer, status)
	require.Contains(t, answer.Body, detail)
	require.NotContains(t, answer.Body, "127.0.0.1")
}

func retryAfter(t *testing.T, refusal sluicetest.Answer) time.Duration {
	t.Helper()
	seconds, err := strconv.Atoi(refusal.Header.Get("Retry-After"))
	require.NoError(t, err)
	return time.Duration(seconds) * time.Second
}

func hashOfSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return fmt.Sprintf("sha256:%x", sum[:16])
}

// awaitSignal waits until an upstream's handler sends on the channel, or closes it.
func awaitSignal(t *testing.T, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(testenv.Patience):
		t.Fatal("gave up waiting for the upstream's signal")
	}
}

func textOf(t *testing.T, body io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(body)
	require.NoError(t, err)
	return string(text)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// captures returns the first group of every match, of which there must be some.
func captures(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, pattern)
	return found
}

// eachCase runs a test for each of some named cases, as parallel subtests.
func eachCase[Case any](t *testing.T, cases map[string]Case, test func(*testing.T, Case)) {
	t.Helper()
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// startReplicas starts three replicas on Redis. From memory, all three are the same one.
func startReplicas(t *testing.T, store sluicetest.Store, policy, upstream string) []*sluicetest.Replica {
	t.Helper()
	a, b := store.Start(t, policy, upstream)
	if store.Redis == nil {
		return []*sluicetest.Replica{a, a, a}
	}
	return []*sluicetest.Replica{a, b, sluicetest.Start(t, policy, sluicetest.Env{"UPSTREAM": upstream, "REDIS_URL": store.Redis.URL()})}
}
