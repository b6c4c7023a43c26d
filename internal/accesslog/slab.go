package accesslog

// slabs hands out the memory of entries from shared blocks, which are small since one kept entry pins them.
type slabs struct {
	entries []Entry
	headers []Header
	text    []byte
}

// Weight is roughly the bytes that an entry refers to.
func (e *Entry) Weight() int {
	const header = 48
	n := len(e.Method) + len(e.Host) + len(e.Target)
	for _, h := range e.Headers {
		n += header + len(h.Name) + len(h.Value)
	}
	if own := e.Own; own != nil {
		n += len(own.Server) + len(own.Outcome) + len(own.CacheKey) + len(own.OtherMethods) + len(own.Fate) + len(own.Locations)
		for template, text := range own.Keys {
			n += header + len(template) + len(text)
		}
	}
	return n
}

// clone copies an entry out of its line.
func (s *slabs) clone(from *Entry) *Entry {
	if n := from.Weight(); n > 1<<10 {
		// A large entry has its own memory, so that its neighbours do not pin it.
		s = &slabs{make([]Entry, 1), make([]Header, len(from.Headers)), make([]byte, n)}
	}
	e := &take(&s.entries, 1, 32)[0]
	*e = *from
	e.Method, e.Host, e.Target = s.bytes(from.Method), s.bytes(from.Host), s.bytes(from.Target)
	e.Headers = take(&s.headers, len(from.Headers), 32)
	for i, h := range from.Headers {
		e.Headers[i] = Header{s.bytes(h.Name), s.bytes(h.Value)}
	}
	return e
}

func (s *slabs) bytes(from []byte) []byte {
	b := take(&s.text, len(from), 4<<10)
	copy(b, from)
	return b
}

func take[T any](slab *[]T, n, block int) []T {
	if n == 0 {
		return nil
	}
	if len(*slab) < n {
		*slab = make([]T, max(n, block))
	}
	part := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return part
}
