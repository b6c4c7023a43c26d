package sluicetest

import (
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Answer is a response that has been read to its end.
type Answer struct {
	Status int
	Header http.Header
	Body   string

	t       testing.TB
	request string
}

// Expect fails the test unless the answer has this status.
func (a Answer) Expect(status int) Answer {
	a.t.Helper()
	require.Equal(a.t, status, a.Status, "%s\n%v\n%s", a.request, a.Header, a.Body)
	return a
}

// Hit reports whether the answer came from Sluice's cache.
func (a Answer) Hit() bool {
	return strings.Contains(a.Header.Get("Cache-Status"), "sluice; hit")
}

var hitTTL = regexp.MustCompile(`sluice; hit; ttl=(-?\d+)`)

// TTL returns the lifetime that a hit has left. An answer that is no hit fails the test.
func (a Answer) TTL() time.Duration {
	a.t.Helper()
	match := hitTTL.FindStringSubmatch(a.Header.Get("Cache-Status"))
	require.NotNil(a.t, match, "%s is no hit: %v", a.request, a.Header)
	seconds, err := strconv.Atoi(match[1])
	require.NoError(a.t, err)
	return time.Duration(seconds) * time.Second
}

// Statuses counts answers by status.
func Statuses(answers []Answer) map[int]int {
	counts := map[int]int{}
	for _, answer := range answers {
		counts[answer.Status]++
	}
	return counts
}
