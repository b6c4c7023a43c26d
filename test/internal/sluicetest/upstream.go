package sluicetest

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Upstream is a server that remembers the requests it got.
type Upstream struct {
	// URL is the server's base URL.
	URL string

	mu       sync.Mutex
	requests []*http.Request
}

// NewUpstream serves handler until the test ends. A nil handler answers 200 with the request's target.
func NewUpstream(t testing.TB, handler http.HandlerFunc) *Upstream {
	if handler == nil {
		handler = func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }
	}
	u := &Upstream{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		u.mu.Lock()
		u.requests = append(u.requests, r.Clone(context.WithoutCancel(r.Context())))
		u.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	u.URL = server.URL
	return u
}

// Requests returns the requests that have arrived, oldest first. Their bodies are the handler's.
func (u *Upstream) Requests() []*http.Request {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.requests)
}

// Calls returns how many requests have arrived.
func (u *Upstream) Calls() int { return len(u.Requests()) }
