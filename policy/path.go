package policy

import (
	"bytes"
	"errors"
	"slices"
)

// ErrDotSegment refuses a path with a . or .. segment, which servers resolve in
// different ways.
var ErrDotSegment = errors.New("the path has a . or .. segment")

// Path is one reading of a request's path, in a normalised form. The zero value is the root. Parsing into the
// same Path again reuses its memory.
type Path struct {
	segments []segment
	buffer   []byte
	// withSuffix is non-zero if a suffix was cut off the last segment. It is then the index, counted from 1, of
	// the reading that still has the suffix.
	withSuffix int
	// unlikely is whether the reading takes a ;name=value parameter for part of its segment.
	unlikely bool
}

// A segment holds the forms of one part of a path. They point into the path's buffer, or into an earlier one
// if the buffer has grown since.
type segment struct {
	text    []byte // decoded, never empty
	integer []byte // empty unless text is an integer
	uuid    []byte // empty unless text is a UUID
	key     []byte // integer, or else uuid, or else text with its case folded
	// guessed is whether integer is only the number that text starts with. It is then not the key.
	guessed bool
}

// Parse reads raw, which has no query, and keeps no reference to it. Empty
// segments and ;parameters are dropped, and a bad % escape stays as it is.
func (p *Path) Parse(raw []byte) error {
	p.segments, p.buffer = p.segments[:0], p.buffer[:0]
	p.split(raw, false)
	for i := range p.segments {
		if isDotSegment(p.segments[i].text) {
			p.segments = p.segments[:0]
			return ErrDotSegment
		}
	}
	return nil
}

// splitPlain is split for a path with nothing to decode or drop.
func (p *Path) splitPlain(raw []byte) {
	raw = p.store(append(p.buffer, raw...))
	for start, end := 0, 0; end <= len(raw); end++ {
		if end < len(raw) && raw[end] != '/' {
			continue
		}
		if end > start {
			p.add(raw[start:end])
		}
		start = end + 1
	}
}

func (p *Path) split(raw []byte, keepParameters bool) {
	for len(raw) > 0 {
		var part []byte
		part, raw, _ = bytes.Cut(raw, []byte("/"))
		if !keepParameters {
			part = withoutParameters(part)
		}
		if len(part) > 0 {
			p.add(p.store(AppendDecoded(p.buffer, part)))
		}
	}
}

func (p *Path) add(text []byte) {
	s := segment{text: text, key: text}
	if isLowerCaseWord(text) { // Most segments are, and this spares them three conversions.
		p.segments = append(p.segments, s)
		return
	}
	s.integer = p.store(appendInt(p.buffer, text))
	s.uuid = p.store(appendUUID(p.buffer, text))
	switch {
	case len(s.integer) > 0:
		s.key = s.integer
	case len(s.uuid) > 0:
		s.key = s.uuid
	default:
		s.key = p.store(appendFolded(p.buffer, text))
	}
	p.segments = append(p.segments, s)
}

// store makes the extended slice the path's buffer, and returns the part that was appended.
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

// AppendDecoded appends text with its percent escapes decoded. A bad escape stays as it is.
func AppendDecoded(dst, text []byte) []byte {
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
func (p *Path) AppendCanonical(dst []byte) []byte { return p.appendCanonicalAs(dst, nil) }

// appendCanonicalAs has a guessed number in place of its segment wherever the steps want an integer.
func (p *Path) appendCanonicalAs(dst []byte, steps []step) []byte {
	if len(p.segments) == 0 {
		return append(dst, '/')
	}
	for i := range p.segments {
		s := &p.segments[i]
		dst = append(dst, '/')
		if s.guessed && i < len(steps) && steps[i].kind == intStep {
			dst = append(dst, s.integer...)
		} else if digits, ok := decimalUUID(s.uuid); ok {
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

// last returns the last segment, decoded. The root has none.
func (p *Path) last() []byte {
	if len(p.segments) == 0 {
		return nil
	}
	return p.segments[len(p.segments)-1].text
}

// AppendLast appends the last segment, decoded, or the number that this reading takes it for.
func (p *Path) AppendLast(dst []byte) []byte {
	if n := len(p.segments); n > 0 && p.segments[n-1].guessed {
		return append(dst, p.segments[n-1].integer...)
	}
	return append(dst, p.last()...)
}

func (p *Path) hasGuesses() bool {
	return slices.ContainsFunc(p.segments, func(s segment) bool { return s.guessed })
}
