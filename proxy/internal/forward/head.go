package forward

import (
	"bufio"
	"bytes"
	"net/http"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/wire"
)

// readHead reads one status line and header block into the answer. fasthttp vets
// them, but its view keeps only the last Content-Encoding, Content-Type and
// Server, so the fields are taken from the bytes received.
func (x *Exchange) readHead() error {
	lines, err := peekFieldLines(x.reader)
	if err != nil {
		return redact(err)
	}
	x.fieldLines = append(x.fieldLines[:0], lines...) // the body will overwrite the reader's buffer
	x.head.DisableNormalizing()
	x.head.SetNoDefaultContentType(true)
	if err := x.head.Read(x.reader); err != nil {
		return redact(err)
	}
	answer := &x.answer
	answer.Reset(x.head.StatusCode())
	if answer.Status < http.StatusContinue {
		return errBadStatus
	}
	answer.Reason = x.head.StatusMessage()
	answer.Body.Length = max(int64(x.head.ContentLength()), message.UnknownLength)

	var strict bool
	if answer.Fields, strict = wire.SplitFields(answer.Fields, x.fieldLines); !strict || lines == nil {
		x.takeRepairedFields()
	}
	answer.Fields.Delete("Content-Length")
	return nil
}

// takeRepairedFields uses fasthttp's view, in which folded lines are joined.
func (x *Exchange) takeRepairedFields() {
	fields := x.answer.Fields[:0]
	for name, value := range x.head.All() {
		if bytes.IndexByte(name, ' ') < 0 { // fasthttp lets a space in a name through
			fields = append(fields, message.Field{Name: name, Value: value})
		}
	}
	x.answer.Fields = fields
}

// peekFieldLines waits for a whole head and returns what follows its status
// line, or nil as soon as the head is plainly not in the usual form.
func peekFieldLines(reader *bufio.Reader) ([]byte, error) {
	for size := len("HTTP/"); ; size = reader.Buffered() + 1 {
		if _, err := reader.Peek(size); err != nil {
			return nil, err
		}
		head, _ := reader.Peek(reader.Buffered())
		if !bytes.HasPrefix(head, []byte("HTTP/")) {
			return nil, nil
		}
		if end := bytes.Index(head, []byte("\r\n\r\n")); end >= 0 {
			return head[bytes.IndexByte(head, '\n')+1 : end+len("\r\n\r\n")], nil
		}
		if bytes.Contains(head, []byte("\n\n")) || bytes.Contains(head, []byte("\n\r\n")) {
			return nil, nil
		}
	}
}
