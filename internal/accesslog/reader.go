package accesslog

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/sluice-proxy/sluice/internal/ahead"
)

const formatList = "the formats are common and combined (nginx, Apache), ingress-nginx, AWS ALB, " +
	"and the JSON of Sluice, Caddy, Traefik and Envoy"

// Reader merges logs. It can be read once.
type Reader struct {
	sources []*source
	read    atomic.Int64
	total   int64
	summary Summary
	err     error
}

// Summary is what a Reader saw besides its entries.
type Summary struct {
	// Unreadable counts lines in no known format, and Samples has the first few.
	Unreadable int64
	Samples    []Sample
	// NoRequest counts well-formed lines without a request for a path, as for a TLS handshake on a plain port.
	NoRequest int64
	// Late counts entries too far out of order to be put in their place. They have the time of the entry before.
	Late int64
	// Formats names the formats of the entries, in the order of their first use.
	Formats []string
}

// Sample is the start of an unreadable line, without query strings. Text may hold any bytes.
type Sample struct {
	File string
	Line int64
	Text string
}

// Open checks that the logs can be opened, and keeps none open. The path "-" is stdin.
func Open(paths []string, stdin io.Reader) (*Reader, error) {
	if len(paths) == 0 {
		return nil, errors.New("no log to read")
	}
	r := new(Reader)
	for i, path := range paths {
		if path == "-" && slices.Contains(paths[:i], path) {
			return nil, errors.New("standard input is named twice")
		}
		s, err := newSource(path, stdin)
		if err != nil {
			return nil, err
		}
		s.index = i
		r.sources = append(r.sources, s)
		r.total += s.size
	}
	if slices.ContainsFunc(r.sources, func(s *source) bool { return s.stream }) {
		r.total = 0
	}
	return r, nil
}

// Progress gives the bytes read so far, as stored, and their total, which is zero if unknown. Any goroutine may call it.
func (r *Reader) Progress() (read, total int64) { return r.read.Load(), r.total }

// Err tells, once Entries has ended, why the logs were not read in full.
func (r *Reader) Err() error { return r.err }

// Summary may be called once Entries has ended.
func (r *Reader) Summary() Summary { return r.summary }

// Entries gives the requests of all logs in the order of Arrived. If it is stopped early, all that may
// outlast it is a Read of stdin that has not yet returned.
func (r *Reader) Entries() iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		produce := func(pass func(*Entry) bool) {
			err := r.produce(ctx, func(e *Entry) {
				if ctx.Err() == nil && !pass(e) {
					cancel()
				}
			})
			if ctx.Err() == nil {
				r.err = err
			}
		}
		for e := range ahead.Of(produce, func(e *Entry) int { return int(unsafe.Sizeof(*e)) + e.Weight() }) {
			if !yield(e) {
				cancel() // The loop's end waits for the producer, which may be waiting for input.
				return
			}
		}
	}
}

func (r *Reader) produce(ctx context.Context, emit func(*Entry)) error {
	order := newReorder(emit)
	p := new(parser)
	err := r.merge(ctx, p, order)
	order.flush()
	r.summary = p.summary
	r.summary.Late = order.late
	if err == nil && len(r.summary.Formats) == 0 && r.summary.NoRequest == 0 {
		names := r.sources[0].name
		if len(r.sources) > 1 {
			names += " and the other logs"
		}
		return noReadableLine(names)
	}
	return err
}

func noReadableLine(name string) error {
	return fmt.Errorf("%s: no readable line: %s", name, formatList)
}

// merge feeds order with the lines of all logs, by when they were written. A file is open only from its
// first request to its last, so a day of short files needs the buffers of just a few.
func (r *Reader) merge(ctx context.Context, p *parser, order *reorder) error {
	waiting := &minHeap[*source]{items: slices.Clone(r.sources), less: func(a, b *source) bool {
		return a.written.Before(b.written) || a.written.Equal(b.written) && a.index < b.index
	}}
	defer func() {
		for _, s := range r.sources {
			s.close()
		}
	}()
	if len(r.sources) > 1 {
		scratch := new(parser)
		for _, s := range r.sources {
			s.written = s.firstWritten(ctx, scratch)
		}
	}
	heap.Init(waiting)
	for waiting.Len() > 0 {
		s := waiting.items[0]
		var err error
		if s.lines == nil {
			err = s.open(ctx, &r.read)
		} else {
			order.add(s.head, s.written)
		}
		if err == nil {
			err = s.advance(p)
		}
		switch {
		case err == nil:
			heap.Fix(waiting, 0)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return fmt.Errorf("%s: the gzip data is cut off after line %d: %w", s.name, s.line, err)
		case !errors.Is(err, io.EOF):
			return fmt.Errorf("%s: %w", s.name, err)
		case s.unreadable && !s.readable:
			return noReadableLine(s.name)
		default:
			s.close()
			heap.Pop(waiting)
		}
	}
	return nil
}

// note counts an unreadable line. Queries are left out of samples because they often hold secrets.
func (s *Summary) note(file string, number int64, line []byte) {
	const samples, length = 5, 120
	s.Unreadable++
	if len(s.Samples) == samples {
		return
	}
	var text strings.Builder
	inQuery := false
	for _, c := range line {
		if inQuery = c == '?' || inQuery && c != ' '; inQuery {
			continue
		}
		if text.WriteByte(c); text.Len() == length {
			break
		}
	}
	s.Samples = append(s.Samples, Sample{file, number, text.String()})
}

// end is when the entry's line was written, as far as the log tells.
func (e *Entry) end() time.Time { return e.Arrived.Add(max(e.Duration, 0)) }
