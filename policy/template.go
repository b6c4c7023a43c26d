package policy

import (
	"errors"
	"net/url"
	"slices"
	"strings"
)

// maxPlainValue is the longest value that a key shows unhashed.
const maxPlainValue = 64

// Template makes a key or tag from a request. Two different sets of values
// never give one text.
type Template struct {
	position
	text   string
	prefix string // the escaped literal before the first variable
	slots  []slot
}

// A slot is a variable and the literal after it.
type slot struct {
	Variable
	reserved [3]byte // escaped in the value, so that its end is plain to see
	suffix   string
}

var templateKind = placed(scalar(`"project:{id}"`, parseTemplate))

func parseTemplate(text string) (*Template, error) {
	// Each piece after the first is a variable, a closing brace and a literal.
	pieces := strings.Split(text, "{")
	errBraces := errors.New("the braces do not pair up")
	if strings.Contains(pieces[0], "}") {
		return nil, errBraces
	}
	t := &Template{text: text, prefix: NormalizeTag(pieces[0])}
	for i := 1; i < len(pieces); i++ {
		name, literal, closed := strings.Cut(pieces[i], "}")
		if !closed || strings.Contains(literal, "}") {
			return nil, errBraces
		}
		variable, err := parseVariable(name)
		if err != nil {
			return nil, err
		}
		t.slots = append(t.slots, newSlot(variable, NormalizeTag(literal), i == len(pieces)-1))
	}
	return t, nil
}

func newSlot(v Variable, suffix string, last bool) slot {
	s := slot{v, [3]byte{'|', ':'}, suffix}
	if v.Source == FromClientIP {
		s.reserved[1] = 0 // An IPv6 address stays readable, unless a colon must end it.
	}
	if !last {
		// Escapes and hashes are made of these, so they cannot end a value.
		if suffix == "" || isLetter(suffix[0]) || isDigit(suffix[0]) || suffix[0] == '%' {
			s.suffix = "|" + suffix
		}
		s.reserved[2] = s.suffix[0]
	}
	return s
}

// String returns the template as it was written.
func (t *Template) String() string { return t.text }

// Uses reports whether the template has a variable from source.
func (t *Template) Uses(source Source) bool {
	return slices.ContainsFunc(t.slots, func(s slot) bool { return s.Source == source })
}

// AppendKey appends the text that may reach Redis and logs: header, cookie and
// query values, and any value over 64 bytes, appear as by [AppendHash]. It
// allocates only to grow dst, whose spare capacity it uses as scratch space.
func (t *Template) AppendKey(dst []byte, s Scope) []byte { return t.render(dst, s, true) }

// AppendPlain is [Template.AppendKey] with nothing hashed, so equal values give
// equal text whatever their sources. The result may hold secrets.
func (t *Template) AppendPlain(dst []byte, s Scope) []byte { return t.render(dst, s, false) }

// AppendURL appends the template as a request's target: its text as written, and its values escaped.
func (t *Template) AppendURL(dst []byte, s Scope) []byte {
	for i, piece := range strings.Split(t.text, "{") {
		if i > 0 {
			value := url.QueryEscape(string(s.appendRaw(nil, t.slots[i-1].Variable)))
			dst = append(dst, strings.ReplaceAll(value, "+", "%20")...)
			_, piece, _ = strings.Cut(piece, "}")
		}
		dst = append(dst, piece...)
	}
	return dst
}

func (t *Template) render(dst []byte, scope Scope, hash bool) []byte {
	dst = append(dst, t.prefix...)
	for i := range t.slots {
		s := &t.slots[i]
		start := len(dst)
		dst = scope.appendValue(dst, s.Variable)
		switch value := dst[start:]; {
		case hash && (s.Source.isSecret() || len(value) > maxPlainValue):
			dst = AppendHash(dst[:start], value)
		case hash && string(value) == hashName:
			// Before a colon, this word would pass for the start of a hash.
			dst = append(appendEscape(dst[:start], hashName[0]), hashName[1:]...)
		default:
			dst = slices.Delete(appendEscaped(dst, value, s.reserved), start, len(dst))
		}
		dst = append(dst, s.suffix...)
	}
	return dst
}

func (s Scope) appendRaw(dst []byte, v Variable) []byte {
	if v.Source == FromParam {
		return append(dst, s.Pattern.value(v.Name, s.Path)...)
	}
	return s.Values.AppendValue(dst, v)
}

func (s Scope) appendValue(dst []byte, v Variable) []byte {
	start := len(dst)
	dst = s.appendRaw(dst, v)
	if v.Source == FromCreated {
		dst = slices.Delete(appendIdentifier(dst, dst[start:]), start, len(dst))
	}
	return dst
}
