package test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func saying(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

// accepting answers a POST with 202, which keeps its lock held.
func accepting(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPost {
		w.WriteHeader(http.StatusAccepted)
	}
}

// mirrorBody answers with the request's target and body.
func mirrorBody(w http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil {
		_, _ = io.WriteString(w, r.RequestURI+" "+string(body))
	}
}

// answerAsQueried takes its status, body size and fields from the query.
func answerAsQueried(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	for _, name := range []string{"Cache-Control", "Set-Cookie", "Vary"} {
		w.Header()[name] = query[name]
	}
	if status, err := strconv.Atoi(query.Get("status")); err == nil {
		w.WriteHeader(status)
	}
	size, _ := strconv.Atoi(query.Get("size"))
	_, _ = io.WriteString(w, strings.Repeat("x", size))
}

// streamOrAnswer streams events to /held until its caller leaves, and answers anything else at once.
func streamOrAnswer(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/held" {
		fmt.Fprint(w, "done")
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for r.Context().Err() == nil {
		fmt.Fprint(w, "data: tick\n\n")
		w.(http.Flusher).Flush()
		time.Sleep(20 * time.Millisecond)
	}
}

// silentServer accepts connections, never answers, and counts them.
func silentServer(t *testing.T) (addr string, connections *atomic.Int64) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	connections = new(atomic.Int64)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			connections.Add(1)
			go func() {
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.Close()
			}()
		}
	}()
	return listener.Addr().String(), connections
}

func lastRequest(upstream *sluicetest.Upstream) *http.Request {
	return upstream.Requests()[upstream.Calls()-1]
}

// lockPathOf returns the admin listener's path for the lock that an upstream's request holds.
func lockPathOf(r *http.Request) string { return "/locks/" + r.Header.Get("Sluice-Lock-Token") }
