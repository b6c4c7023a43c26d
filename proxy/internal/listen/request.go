package listen

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/valyala/fasthttp"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
	"github.com/sluice-proxy/sluice/proxy/internal/wire"
)

var (
	errMalformed = message.NewProblem(http.StatusBadRequest, "The request is not well-formed HTTP.")
	errAmbiguous = message.NewProblem(http.StatusBadRequest, "The request's framing can be read in more than one way.")
	errLongHead  = message.NewProblem(http.StatusRequestHeaderFieldsTooLarge, "The request's header block is larger than max_header allows.")
)

// smallBody is the largest body that is read before the request is handled.
// It then leaves with its head in one write, and can be sent again.
const smallBody = 32 << 10

func (s *session) handle(ctx *fasthttp.RequestCtx) {
	s.readHead(ctx)
	if s.request.Fault == nil {
		s.request.Fault = s.readBody(ctx)
	}
	s.dispatch()
}

func (s *session) dispatch() {
	s.unread = s.request.Fault != nil
	s.closing = s.unread || s.ctx.Request.Header.ConnectionClose()
	s.listener.handler.Handle(&s.request, s)
	if s.closing {
		s.ctx.SetConnectionClose()
	}
}

// expect invites the body of a request that waits for 100 Continue, or refuses the request.
func (s *session) expect(ctx *fasthttp.RequestCtx) int {
	s.readHead(ctx)
	if s.request.Fault == nil {
		s.request.Fault = s.listener.handler.Vet(&s.request)
	}
	if s.request.Fault != nil {
		s.dispatch()
		return s.request.Fault.Status
	}
	s.Inform(&message.Response{Status: http.StatusContinue})
	return http.StatusContinue
}

// refuseUnread answers a request that fasthttp could not read.
func (s *session) refuseUnread(ctx *fasthttp.RequestCtx, err error) {
	if s.phase == betweenRequests {
		return
	}
	s.begin(ctx)
	var small *fasthttp.ErrSmallBuffer
	switch {
	case errors.As(err, &small):
		s.request.Fault = errLongHead
	case socket.IsTimeout(err):
		s.request.Fault = message.ErrSlowClient
	default:
		s.request.Fault = errMalformed
	}
	s.dispatch()
}

func (s *session) begin(ctx *fasthttp.RequestCtx) {
	s.ctx, s.phase = ctx, inBody
	s.socket.ReadTimeout = s.idleTimeout()
	s.socket.WriteTimeout = s.socket.ReadTimeout
	s.request = message.Request{Fields: s.request.Fields[:0], Body: message.Body{Length: message.UnknownLength}, Peer: s.peer, TLS: s.secure}
}

// readHead takes the fields from the bytes received, as fasthttp's own view merges and reorders some.
func (s *session) readHead(ctx *fasthttp.RequestCtx) {
	s.begin(ctx)
	r, head := &s.request, &ctx.Request.Header
	r.Method, r.Target, r.Host = head.Method(), originForm(head.RequestURI()), head.Host()

	var strict, sized, encoded, upgrade bool
	r.Fields, strict = wire.SplitFields(r.Fields, head.RawHeaders())
	r.Fields.DeleteFunc(func(f *message.Field) bool {
		switch {
		case f.Is("Content-Length"):
			sized = true
		case f.Is("Transfer-Encoding"):
			encoded = true
			strict = strict && message.EqualFold(f.Value, "chunked")
		case f.Is("Upgrade"):
			upgrade = true
			return false
		default:
			return f.Is("Host") || f.Is("Expect")
		}
		return true
	})
	switch {
	case !strict || sized && encoded:
		r.Fault = errAmbiguous
	case sized:
		r.Body.Length = int64(head.ContentLength())
	}
	// HTTP/1.0 has no upgrades (RFC 9110, 7.8), and requests inside an h2c tunnel would escape the policy.
	if upgrade && (!head.IsHTTP11() || r.Fields.Lists("Upgrade", "h2c")) {
		r.Fields.Delete("Upgrade")
	}
}

// originForm cuts the scheme and host off an absolute target, whose host fasthttp has made the Host.
func originForm(target []byte) []byte {
	if target[0] == '/' {
		return target
	}
	_, rest, absolute := bytes.Cut(target, []byte("://"))
	if !absolute {
		return target
	}
	switch i := bytes.IndexAny(rest, "/?"); {
	case i < 0:
		return []byte("/")
	case rest[i] == '?':
		return append([]byte("/"), rest[i:]...)
	default:
		return rest[i:]
	}
}

func (s *session) readBody(ctx *fasthttp.RequestCtx) *message.Problem {
	body, source := &s.request.Body, ctx.RequestBodyStream()
	if source == nil || body.Length == 0 {
		return nil
	}
	s.upload.session, s.upload.source, s.upload.left = s, source, body.Length
	s.upload.whole.Store(false)
	if body.Length < 0 || body.Length > smallBody {
		body.Rest = &s.upload
		return nil
	}
	s.small = slices.Grow(s.small[:0], int(body.Length))[:body.Length]
	body.Bytes = s.small
	_, err := io.ReadFull(source, s.small)
	return bodyProblem(err)
}

func bodyProblem(err error) *message.Problem {
	switch {
	case err == nil:
		return nil
	case socket.IsTimeout(err):
		return message.ErrSlowClient
	default:
		return message.ErrBodyBroken
	}
}

// upload is a request body that is still arriving.
type upload struct {
	session *session
	source  io.Reader
	left    int64 // negative when chunked
	whole   atomic.Bool
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.source.Read(p)
	u.left -= int64(n)
	switch {
	case err == nil:
		return n, nil
	case err == io.EOF && u.left <= 0: // fasthttp ends a body that stops short in EOF too
		u.whole.Store(true)
		return n, io.EOF
	default:
		return n, bodyProblem(err)
	}
}

func (u *upload) Trailers() message.Fields {
	return wire.SplitTrailers(u.session.ctx.Request.Header.TrailerHeader())
}

func (u *upload) Interrupt() {
	if !u.whole.Load() {
		u.session.socket.Interrupt()
	}
}
