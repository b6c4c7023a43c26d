package policy

import (
	"bytes"
	"errors"
)

// ErrDotSegment refuses a path with a . or .. segment, which servers resolve in
// different ways.
var ErrDotSegment = errors.New("the path has a . or .. segment")

// Path is a request's path with its spelling taken out. The zero value is the
// root. Parsing into the same Path again reuses its memory.
type Path struct {
	segments []segment
	buffer   []byte
}

// A segment holds the readings of one part of a path. They lie in the path's
// buffer, or in one that it has outgrown.
type segment struct {
	text    []byte // decoded, never empty
	integer []byte // empty unless text is an integer
	uuid    []byte // empty unless text is a UUID
	key     []byte // integer, or else uuid, or else text with its case folded
}

// Parse reads raw, which has no query, and keeps no reference to it. Empty
// segments and ;parameters are dropped, and a bad % escape stays as it is.
func (p *Path) Parse(raw []byte) error {
	p.segments, p.buffer = p.segments[:0], p.buffer[:0]
	for len(raw) > 0 {
		var part []byte
		part, raw, _ = bytes.Cut(raw, []byte("/"))
		if part = withoutParameters(part); len(part) == 0 {
			continue
		}
		s := segment{text: p.store(appendDecoded(p.buffer, part))}
		if isDotSegment(s.text) {
			p.segments = p.segments[:0]
			return ErrDotSegment
		}
		s.integer = p.store(appendInt(p.buffer, s.text))
		s.uuid = p.store(appendUUID(p.buffer, s.text))
		switch {
		case len(s.integer) > 0:
			s.key = s.integer
		case len(s.uuid) > 0:
			s.key = s.uuid
		default:
			s.key = p.store(appendFolded(p.buffer, s.text))
		}
		p.segments = append(p.segments, s)
	}
	return nil
}

// store adopts the extended buffer and returns the part that is new.
func (p *Path) store(extended []byte) []byte {
	added := extended[len(p.buffer):]
	p.buffer = extended
	return added
}

func withoutParameters(part []byte) []byte {
	if i := bytes.IndexByte(part, ';'); i >= 0 {
		return part[:i]
	}
	return part
}

func isDotSegment(text []byte) bool {
	if text[0] != '.' {
		return false
	}
	name := withoutParameters(text) // Some servers decode before they drop parameters.
	return string(name) == "." || string(name) == ".."
}

func appendDecoded(dst, text []byte) []byte {
	if bytes.IndexByte(text, '%') < 0 {
		return append(dst, text...)
	}
	for i := 0; i < len(text); i++ {
		c, isEscape := unescape(text[i:])
		if isEscape {
			i += 2
		}
		dst = append(dst, c)
	}
	return dst
}

// AppendCanonical appends the one text that every spelling of the path shares,
// whatever the routes: letter case is folded, integers and UUIDs are canonical,
// and %2F stays apart from a slash.
func (p *Path) AppendCanonical(dst []byte) []byte {
	if len(p.segments) == 0 {
		return append(dst, '/')
	}
	for i := range p.segments {
		s := &p.segments[i]
		dst = append(dst, '/')
		if digits, ok := decimalUUID(s.uuid); ok {
			dst = appendInt(dst, digits[:])
		} else {
			dst = appendEscaped(dst, s.key, [3]byte{'/', ';', '?'})
		}
	}
	return dst
}

// decimalUUID returns the digits of a UUID that has no letters. Without its
// hyphens such a UUID spells an integer too, so the two share a canonical text.
func decimalUUID(uuid []byte) (digits [uuidDigits]byte, ok bool) {
	count := 0
	for _, c := range uuid {
		if isDigit(c) {
			digits[count] = c
			count++
		}
	}
	return digits, count == uuidDigits
}

// AppendLast appends the last segment, decoded. The root has none.
func (p *Path) AppendLast(dst []byte) []byte {
	if len(p.segments) == 0 {
		return dst
	}
	return append(dst, p.segments[len(p.segments)-1].text...)
}
