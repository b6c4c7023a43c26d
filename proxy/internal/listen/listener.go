// Package listen accepts clients' connections and turns what they send into
// requests for one handler.
package listen

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

// Handler answers requests.
type Handler interface {
	// Settings returns the server's current settings.
	Settings() *policy.Server
	// TLS returns the server's current TLS configuration, or nil for plain HTTP.
	TLS() *tls.Config
	// Handle answers a request, also one that has a Fault.
	Handle(*message.Request, message.Responder)
}

// Listener serves one address.
type Listener struct {
	socket  *net.TCPListener
	handler Handler
	log     *slog.Logger
	http2   *http2Server

	sessions, wideReaders *sync.Pool
	// sessionCount is how many connections hold a session.
	sessionCount atomic.Int32
	turnstile    *socket.Turnstile
	draining     atomic.Bool
	// accepting is held while Serve may still add a connection.
	accepting sync.Mutex

	mu    sync.Mutex
	conns map[*conn]struct{}
	// surplus counts those of conns that are being refused. They take nobody's place.
	surplus int
}

// Open binds the handler's address. Connections queue until Serve is called.
func Open(handler Handler, log *slog.Logger) (*Listener, error) {
	bound, err := net.Listen("tcp", handler.Settings().Listen)
	if err != nil {
		return nil, err
	}
	turnstile, err := socket.NewTurnstile()
	if err != nil {
		return nil, errors.Join(err, bound.Close())
	}
	l := &Listener{socket: bound.(*net.TCPListener), handler: handler, log: log, turnstile: turnstile, conns: map[*conn]struct{}{}}
	l.sessions, l.wideReaders = newSessions(int(handler.Settings().MaxHeader))
	l.http2 = newHTTP2Server(l)
	return l, nil
}

// Addr returns the bound address.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// acceptBackoff is the wait after a failed accept, which mostly means that descriptors ran out.
const acceptBackoff = 100 * time.Millisecond

// Serve accepts connections until Shutdown.
func (l *Listener) Serve() {
	l.accepting.Lock()
	defer l.accepting.Unlock()
	go func() { _ = l.http2.Serve(l.http2) }() // ends at shutdown
	for {
		tcp, err := l.socket.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.log.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptBackoff)
		default:
			l.admit(tcp)
		}
	}
}

// maxSurplus is how many connections past the limit are told why they are refused. More are just closed.
const maxSurplus = 256

var errCrowded = message.NewProblem(http.StatusServiceUnavailable, "Sluice has as many connections as max_connections allows.")

func (l *Listener) admit(tcp *net.TCPConn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	full := int64(len(l.conns)-l.surplus) >= l.handler.Settings().MaxConnections
	if full {
		if l.surplus >= maxSurplus {
			_ = tcp.Close()
			return
		}
		l.surplus++
	}
	c := newConn(l, tcp)
	c.surplus = full
	l.conns[c] = struct{}{}
	go c.open()
}

func (l *Listener) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.conns[c]; open && c.surplus {
		l.surplus--
	}
	delete(l.conns, c)
}

// Drain makes each answer from now on close its connection.
func (l *Listener) Drain() { l.draining.Store(true) }

const (
	// idleGrace lets a request that is already on its way arrive before its connection is closed.
	idleGrace    = 200 * time.Millisecond
	shutdownPoll = 20 * time.Millisecond
)

// Shutdown stops accepting and waits for the requests under way. When ctx ends it cuts them off.
func (l *Listener) Shutdown(ctx context.Context) error {
	l.Drain()
	_ = l.socket.Close()
	l.turnstile.Close()
	l.accepting.Lock()
	defer l.accepting.Unlock()
	go func() { _ = l.http2.Shutdown(ctx) }() // its connections are waited for with the others
	graceEnd := time.Now().Add(idleGrace)
	for {
		open := l.each(func(c *conn) {
			if c.idle.Load() && time.Now().After(graceEnd) {
				c.socket.Interrupt()
			}
		})
		if open == 0 {
			return nil
		}
		select {
		case <-time.After(shutdownPoll):
		case <-ctx.Done():
			l.each((*conn).reset)
			return ctx.Err()
		}
	}
}

func (l *Listener) each(visit func(*conn)) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.conns {
		visit(c)
	}
	return len(l.conns)
}
