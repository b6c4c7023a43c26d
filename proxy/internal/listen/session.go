package listen

import (
	"io"
	"math"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/wire"
)

// newHTTP1Server sets fasthttp up to read requests and to change nothing in them.
func newHTTP1Server(settings *policy.Server) *fasthttp.Server {
	sessionOf := func(ctx *fasthttp.RequestCtx) *session { return ctx.Conn().(*session) }
	return &fasthttp.Server{
		Handler:       func(ctx *fasthttp.RequestCtx) { sessionOf(ctx).serveRequest(ctx) },
		ExpectHandler: func(ctx *fasthttp.RequestCtx) int { return sessionOf(ctx).expect(ctx) },
		ErrorHandler:  func(ctx *fasthttp.RequestCtx, err error) { sessionOf(ctx).refuseUnread(ctx, err) },
		ConnState:     func(c net.Conn, state fasthttp.ConnState) { c.(*session).enter(state) },

		ReadBufferSize:     int(settings.MaxHeader),
		WriteBufferSize:    128,
		Concurrency:        math.MaxInt32, // the listener bounds connections
		StreamRequestBody:  true,
		MaxRequestBodySize: 1, // with streaming, this is only how much is read ahead of the handler

		DisablePreParseMultipartForm: true,
		NoDefaultServerHeader:        true,
		NoDefaultDate:                true,
		NoDefaultContentType:         true,
		LazyRequestTime:              true,
		SecureErrorLogMessage:        true,
	}
}

// keptSessions is how many connections may keep their buffers between requests.
// Past it they park, which costs a system call a request and saves some 60 KiB each.
const keptSessions = 1024

// crowd is how many sessions it takes for giving way to pay.
const crowd = 8

type phase uint8

const (
	betweenRequests phase = iota
	inHead
	inBody
)

// session is a run of HTTP/1 requests on a connection, and the net.Conn that fasthttp sees.
//
// fasthttp reads requests from it, but what fasthttp writes is dropped: its
// writer loses Date, holds streams back, and has no interim answers. The
// session writes each answer itself.
type session struct {
	*conn
	phase   phase
	headEnd time.Time
	served  uint8
	// parked is whether the session ended only to give up its buffers.
	parked bool
	// closing is whether the connection ends after this answer; unread, whether input may be left.
	closing, unread bool
	tunnel          chan struct{}

	ctx     *fasthttp.RequestCtx
	request message.Request
	small   []byte
	upload  upload
	writer  wire.Writer
}

var sessions = sync.Pool{New: func() any { return new(session) }}

// runSession serves requests until the connection ends or parks.
func (c *conn) runSession() (parked bool) {
	c.listener.sessions.Add(1)
	defer c.listener.sessions.Add(-1)
	s := sessions.Get().(*session)
	s.conn, s.phase, s.parked, s.closing, s.unread, s.tunnel = c, betweenRequests, false, false, false, nil

	_ = c.listener.http1.ServeConn(s) // refuseUnread has dealt with any error
	switch {
	case s.tunnel != nil:
		<-s.tunnel
		return false // fasthttp still refers to the session
	case s.unread:
		c.linger()
	}
	parked = s.parked
	s.conn, s.ctx = nil, nil
	sessions.Put(s)
	return parked
}

func (s *session) serveRequest(ctx *fasthttp.RequestCtx) {
	if !s.surplus {
		s.handle(ctx)
		return
	}
	s.readHead(ctx)
	s.request.Fault = errCrowded
	s.dispatch()
}

func (s *session) enter(state fasthttp.ConnState) {
	switch state {
	case fasthttp.StateIdle:
		s.phase = betweenRequests
		s.idle.Store(true)
	case fasthttp.StateActive:
		s.phase, s.headEnd = inHead, time.Time{}
		s.idle.Store(false)
	}
}

// Read gives fasthttp the client's bytes, within the time that the phase allows.
func (s *session) Read(p []byte) (int, error) {
	if s.hasEarly {
		p[0], s.hasEarly = s.early[0], false
		if s.phase != betweenRequests {
			return 1, nil
		}
		// One byte is no request yet. An error here comes again with the next read.
		s.socket.ReadTimeout = s.headTimeout()
		n, _ := s.stream.Read(p[1:])
		return 1 + n, nil
	}
	switch s.phase {
	case betweenRequests:
		if s.parked = s.listener.sessions.Load() > keptSessions; s.parked {
			return 0, io.EOF
		}
		s.socket.ReadTimeout = s.idleTimeout()
		s.giveWay()
	case inHead:
		if s.headEnd.IsZero() {
			s.headEnd = time.Now().Add(s.headTimeout())
		}
		s.socket.ReadTimeout = max(time.Until(s.headEnd), time.Nanosecond)
	}
	return s.stream.Read(p)
}

// giveWay lets other requests run before the next one is read. Under load their
// answers thus leave together, and this read mostly finds a request instead of
// having to sleep for it. Now and then it does not give way: the scheduler polls
// for sleeping connections only when nothing is left to run.
func (s *session) giveWay() {
	if s.served++; s.served%8 != 0 && s.listener.sessions.Load() >= crowd {
		runtime.Gosched()
	}
}

func (*session) Write(p []byte) (int, error)      { return len(p), nil }
func (*session) Close() error                     { return nil }
func (*session) SetDeadline(time.Time) error      { return nil }
func (*session) SetReadDeadline(time.Time) error  { return nil }
func (*session) SetWriteDeadline(time.Time) error { return nil }
func (s *session) LocalAddr() net.Addr            { return s.socket.LocalAddr() }
func (s *session) RemoteAddr() net.Addr           { return s.socket.RemoteAddr() }
