// Package forward sends requests to upstreams over pooled HTTP/1.1 connections.
//
// It parses with fasthttp but keeps its own pool, because fasthttp's client
// cannot take an answer before the request is sent, pass on interim answers,
// switch protocols, or tell whether a failed request may have been processed.
package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

// Upstream is the servers that answer for one API, used in turn.
type Upstream struct {
	backends []*backend
	turn     atomic.Uint32
}

// NewUpstream returns an upstream with no connections yet. The TLS configuration is for https URLs.
func NewUpstream(urls policy.Upstream, config *tls.Config) *Upstream {
	u := &Upstream{}
	for _, target := range urls {
		b, port := &backend{host: []byte(target.Host)}, "80"
		if urls.Secure() {
			b.tls, port = config.Clone(), "443"
			b.tls.ServerName = cmp.Or(b.tls.ServerName, target.Hostname())
			b.tls.ClientSessionCache = tls.NewLRUClientSessionCache(1)
		}
		b.address = net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port))
		u.backends = append(u.backends, b)
	}
	return u
}

// connect returns a connection to the next backend that takes one. Backends
// that failed lately are tried last.
func (u *Upstream) connect(timeout, maxIdle time.Duration) (c *conn, err error) {
	if len(u.backends) == 1 {
		return u.backends[0].connect(timeout, maxIdle)
	}
	var resting []*backend
	for first, i := int(u.turn.Add(1)), 0; i < len(u.backends); i++ {
		b := u.backends[(first+i)%len(u.backends)]
		if b.resting() {
			resting = append(resting, b)
		} else if c, err = b.connect(timeout, maxIdle); err == nil {
			return c, nil
		}
	}
	for _, b := range resting {
		if c, err = b.connect(timeout, maxIdle); err == nil {
			break
		}
	}
	return c, err
}

const (
	// restTime is how long a backend that refused a connection is passed over.
	restTime = 3 * time.Second
	// idleLimit is how long an unused connection is kept.
	idleLimit = 30 * time.Second
	// ageLimit makes busy connections give way to new ones, whose name is resolved anew.
	ageLimit = 30 * time.Second

	maxIdleConns = 4096
	maxOpenConns = 32768
)

// backend is one address and its idle connections.
type backend struct {
	address string
	host    []byte
	tls     *tls.Config
	open    atomic.Int32
	// restUntil is in Unix nanoseconds, and zero for a backend in good standing.
	restUntil atomic.Int64

	mu       sync.Mutex
	idle     []*conn // the most recently used last
	sweeping bool
}

// resting reports whether to pass the backend over. When its rest is up, one caller gets to try it.
func (b *backend) resting() bool {
	until := b.restUntil.Load()
	if until == 0 {
		return false
	}
	now := time.Now()
	return now.UnixNano() < until || !b.restUntil.CompareAndSwap(until, now.Add(restTime).UnixNano())
}

// connect returns a connection that has been idle for less than maxIdle, or a new one.
func (b *backend) connect(timeout, maxIdle time.Duration) (*conn, error) {
	if c := b.takeIdle(maxIdle); c != nil {
		return c, nil
	}
	if b.open.Add(1) > maxOpenConns {
		b.open.Add(-1)
		return nil, errTooManyConns
	}
	c, err := b.dial(timeout)
	if err != nil {
		b.open.Add(-1)
		b.restUntil.Store(time.Now().Add(restTime).UnixNano())
		return nil, err
	}
	b.restUntil.Store(0)
	return c, nil
}

func (b *backend) dial(timeout time.Duration) (*conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", b.address)
	if err != nil {
		return nil, err
	}
	s := socket.New(tcp.(*net.TCPConn))
	c := &conn{backend: b, socket: s, stream: s, opened: time.Now()}
	if b.tls != nil {
		secured := tls.Client(s, b.tls)
		if err := secured.HandshakeContext(ctx); err != nil {
			_ = s.Close()
			return nil, err
		}
		c.stream = secured
	}
	return c, nil
}

func (b *backend) takeIdle(maxIdle time.Duration) *conn {
	b.mu.Lock()
	defer b.mu.Unlock()
	last := len(b.idle) - 1
	if last < 0 || maxIdle < idleLimit && time.Since(b.idle[last].opened)-b.idle[last].idleAt >= maxIdle {
		return nil
	}
	c := b.idle[last]
	b.idle[last], b.idle = nil, b.idle[:last]
	return c
}

func (b *backend) putIdle(c *conn) {
	c.reused, c.idleAt = true, time.Since(c.opened)
	b.mu.Lock()
	keep := c.idleAt < ageLimit && len(b.idle) < maxIdleConns
	if keep {
		b.idle = append(b.idle, c)
		if !b.sweeping {
			b.sweeping = true
			time.AfterFunc(idleLimit/4, b.sweep)
		}
	}
	b.mu.Unlock()
	if !keep {
		c.close()
	}
}

// sweep closes connections that have been idle too long, and runs again while any are left.
func (b *backend) sweep() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.idle) > 0 && time.Since(b.idle[0].opened)-b.idle[0].idleAt >= idleLimit {
		go b.idle[0].close()
		b.idle[0], b.idle = nil, b.idle[1:]
	}
	if b.sweeping = len(b.idle) > 0; b.sweeping {
		time.AfterFunc(idleLimit/4, b.sweep)
	}
}
