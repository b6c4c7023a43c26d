package message

import (
	"bytes"
	"iter"
	"slices"
	"unsafe"
)

// Field is one header line.
type Field struct{ Name, Value []byte }

// Is reports whether the field has this name, in any letter case.
func (f *Field) Is(name string) bool { return EqualFold(f.Name, name) }

// Fields are header lines in their order of arrival.
type Fields []Field

// Get returns the value of the first line with this name, or nil.
func (fs Fields) Get(name string) []byte {
	for i := range fs {
		if fs[i].Is(name) {
			return fs[i].Value
		}
	}
	return nil
}

// Has reports whether any line has this name.
func (fs Fields) Has(name string) bool {
	for i := range fs {
		if fs[i].Is(name) {
			return true
		}
	}
	return false
}

// Values yields the value of each line with this name.
func (fs Fields) Values(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range fs {
			if fs[i].Is(name) && !yield(fs[i].Value) {
				return
			}
		}
	}
}

// Members yields the members of a comma-separated list, over all its lines.
func (fs Fields) Members(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := range fs.Values(name) {
			for len(rest) > 0 {
				var member []byte
				if member, rest = CutMember(rest, ','); len(member) > 0 && !yield(member) {
					return
				}
			}
		}
	}
}

// Lists reports whether the named list has this member, in any letter case.
func (fs Fields) Lists(name, member string) bool {
	for m := range fs.Members(name) {
		if EqualFold(m, member) {
			return true
		}
	}
	return false
}

// Add appends a line.
func (fs *Fields) Add(name string, value []byte) {
	*fs = append(*fs, Field{Bytes(name), value})
}

// AddString appends a line whose value is a string.
func (fs *Fields) AddString(name, value string) { fs.Add(name, Bytes(value)) }

// Set replaces all lines of this name with one.
func (fs *Fields) Set(name string, value []byte) {
	fs.Delete(name)
	fs.Add(name, value)
}

// Delete removes all lines of this name.
func (fs *Fields) Delete(name string) {
	fs.DeleteFunc(func(f *Field) bool { return f.Is(name) })
}

// DeleteFunc removes the lines for which unwanted is true, and keeps the order of the rest.
func (fs *Fields) DeleteFunc(unwanted func(*Field) bool) {
	all, kept := *fs, 0
	for i := range all {
		if unwanted(&all[i]) {
			continue
		}
		if kept != i {
			all[kept] = all[i]
		}
		kept++
	}
	*fs = all[:kept]
}

// Clone returns a copy that borrows nothing.
func (fs Fields) Clone() Fields {
	clone := slices.Clone(fs)
	for i, f := range clone {
		clone[i] = Field{bytes.Clone(f.Name), bytes.Clone(f.Value)}
	}
	return clone
}

// CutMember splits a list at the first separator outside quotes, and trims the member.
func CutMember(list []byte, separator byte) (member, rest []byte) {
	quoted := false
	for i := 0; i < len(list); i++ {
		switch c := list[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && quoted:
			i++
		case c == separator && !quoted:
			return bytes.TrimSpace(list[:i]), list[i+1:]
		}
	}
	return bytes.TrimSpace(list), nil
}

// CutPair splits name=value, and takes the quotes off the value.
func CutPair(pair []byte) (name, value []byte) {
	name, value, _ = bytes.Cut(pair, []byte("="))
	if n := len(value); n >= 2 && value[0] == '"' && value[n-1] == '"' {
		value = value[1 : n-1]
	}
	return name, value
}

// EqualFold reports whether b and s are the same ASCII text but for letter case.
func EqualFold(b []byte, s string) bool {
	if len(b) != len(s) {
		return false
	}
	for i, c := range b {
		if c != s[i] && lower(c) != lower(s[i]) {
			return false
		}
	}
	return true
}

// HasPrefixFold reports whether b starts with prefix, in any letter case.
func HasPrefixFold(b []byte, prefix string) bool {
	return len(b) >= len(prefix) && EqualFold(b[:len(prefix)], prefix)
}

// AppendLower appends b with its ASCII letters in lower case.
func AppendLower(dst, b []byte) []byte {
	start := len(dst)
	dst = append(dst, b...)
	for i, c := range dst[start:] {
		dst[start+i] = lower(c)
	}
	return dst
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + 'a' - 'A'
	}
	return c
}

// Bytes views a string as bytes, which must not be changed.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// String views borrowed bytes as a string, which must not outlive them.
func String(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }
