// Package listen accepts clients' connections and turns what they send into
// requests for one handler.
package listen

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Handler answers requests.
type Handler interface {
	// Settings returns the server's current settings.
	Settings() *policy.Server
	// Vet returns the reason, if there is one, not to invite a request's body.
	Vet(*message.Request) *message.Problem
	// Handle answers a request, also one that has a Fault.
	Handle(*message.Request, message.Responder)
}

// Listener serves one address.
type Listener struct {
	socket  *net.TCPListener
	handler Handler
	log     *slog.Logger
	http1   *fasthttp.Server

	// sessions counts the connections that hold buffers.
	sessions atomic.Int32
	draining atomic.Bool

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// Open binds the handler's address. Connections queue until Serve is called.
func Open(handler Handler, log *slog.Logger) (*Listener, error) {
	socket, err := net.Listen("tcp", handler.Settings().Listen)
	if err != nil {
		return nil, err
	}
	l := &Listener{socket: socket.(*net.TCPListener), handler: handler, log: log, conns: map[*conn]struct{}{}}
	l.http1 = newHTTP1Server(handler.Settings())
	return l, nil
}

// Addr returns the bound address.
func (l *Listener) Addr() net.Addr { return l.socket.Addr() }

// acceptBackoff is the wait after a failed accept, which mostly means that descriptors ran out.
const acceptBackoff = 100 * time.Millisecond

// Serve accepts connections until Shutdown.
func (l *Listener) Serve() {
	for {
		tcp, err := l.socket.AcceptTCP()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			l.log.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptBackoff)
		default:
			go l.track(tcp).open()
		}
	}
}

func (l *Listener) track(tcp *net.TCPConn) *conn {
	c := newConn(l, tcp)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.conns[c] = struct{}{}
	return c
}

func (l *Listener) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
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
