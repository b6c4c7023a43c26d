package forward

import (
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
	"github.com/sluice-proxy/sluice/proxy/internal/wire"
)

// body is the rest of an answer's body. At its end the connection goes back to the pool.
type body struct {
	exchange *Exchange
	left     int64 // of a declared length; negative otherwise
	chunks   io.Reader
	joined   []byte // the chunks that came with the head
	trailers message.Fields
	err      error

	mu sync.Mutex
	// socket is nil once it may be serving another request.
	socket *socket.Conn
}

// openBody fills in the answer's body with what has arrived, and a stream if that is not all.
func (x *Exchange) openBody() error {
	answer, b := &x.answer, &x.body
	answer.Fields.DropHopByHop()
	x.conn.socket.ReadTimeout = x.call.Timeouts.Idle
	b.exchange, b.left, b.chunks, b.trailers, b.err = x, answer.Body.Length, nil, nil, nil
	b.socket = x.conn.socket

	switch {
	case message.Bodiless(answer.Status) || x.call.Request.Is(http.MethodHead):
		b.finish()
		return nil
	case x.head.ContentLength() == -1:
		return b.openChunks()
	case b.left >= 0:
		n := int(min(b.left, int64(x.reader.Buffered())))
		answer.Body.Bytes, _ = x.reader.Peek(n)
		_, _ = x.reader.Discard(n)
		if b.left -= int64(n); b.left == 0 {
			b.finish()
			return nil
		}
	}
	answer.Body.Rest = b
	return nil
}

// openChunks decodes the chunks at hand, so that a small chunked answer leaves in one write.
func (b *body) openChunks() error {
	x := b.exchange
	b.chunks = httputil.NewChunkedReader(x.reader)
	b.joined = b.joined[:0]
	if buffered, _ := x.reader.Peek(x.reader.Buffered()); endsChunks(buffered) {
		b.joined = slices.Grow(b.joined, len(buffered))[:len(buffered)]
		n, err := b.Read(b.joined)
		if b.joined = b.joined[:n]; err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	x.answer.Body = message.BodyOf(b.joined)
	if b.err == nil || len(b.trailers) > 0 {
		x.answer.Body.Rest, x.answer.Body.Length = b, message.UnknownLength
	}
	return nil
}

func endsChunks(buffered []byte) bool {
	const end = "\r\n0\r\n\r\n"
	return len(buffered) >= len(end) && string(buffered[len(buffered)-len(end):]) == end
}

func (b *body) Read(p []byte) (n int, err error) {
	if b.err != nil {
		return 0, b.err
	}
	reader := b.exchange.reader
	switch {
	case b.chunks != nil:
		if n, err = b.chunks.Read(p); errors.Is(err, io.EOF) {
			err = b.readTrailers()
		}
	case b.left < 0: // the body ends with the connection
		n, err = reader.Read(p)
	default:
		n, err = reader.Read(p[:min(int64(len(p)), b.left)])
		if b.left -= int64(n); b.left == 0 {
			err = io.EOF
		} else if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
	}
	if b.err = err; errors.Is(err, io.EOF) {
		b.finish()
	}
	return n, err
}

// readTrailers returns io.EOF if the body ended as it should.
func (b *body) readTrailers() error {
	reader := b.exchange.reader
	if end, _ := reader.Peek(2); string(end) == "\r\n" {
		_, _ = reader.Discard(2)
		return io.EOF
	}
	var block fasthttp.ResponseHeader
	block.DisableNormalizing()
	if err := block.ReadTrailer(reader); err != nil {
		return redact(err)
	}
	b.trailers = wire.SplitTrailers(block.TrailerHeader())
	return io.EOF
}

func (b *body) Trailers() message.Fields { return b.trailers }

func (b *body) Interrupt() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.socket != nil {
		b.socket.Interrupt()
		b.socket = nil
	}
}

// finish hands the connection back if both sides ended their messages cleanly.
func (b *body) finish() {
	b.mu.Lock()
	interrupted := b.socket == nil
	b.socket = nil
	b.mu.Unlock()

	x := b.exchange
	if !interrupted && !x.head.ConnectionClose() && x.reader.Buffered() == 0 && x.upload.sentWhole() {
		x.conn.backend.putIdle(x.conn)
		x.conn, x.upload = nil, nil
	}
}
