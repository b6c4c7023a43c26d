package policy

import (
	"bytes"
	"regexp"
	"unicode"
	"unicode/utf8"
)

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c|0x20 && c|0x20 <= 'f' }

func all(text []byte, is func(byte) bool) bool {
	for _, c := range text {
		if !is(c) {
			return false
		}
	}
	return len(text) > 0
}

// appendFolded appends text in the one letter case that all its cases share.
func appendFolded(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if isLetter(c) {
			c |= 0x20
		} else if c >= utf8.RuneSelf {
			if r, size := utf8.DecodeRune(text[i:]); size > 1 {
				// Going up first joins forms such as the two lower-case sigmas.
				dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
				i += size - 1
				continue
			}
		}
		dst = append(dst, c)
	}
	return dst
}

// appendInt appends text with no plus sign or leading zeros if it is a decimal
// integer, and otherwise nothing.
func appendInt(dst, text []byte) []byte {
	digits := text
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		digits = text[1:]
	}
	if !all(digits, isDigit) {
		return dst
	}
	if digits = bytes.TrimLeft(digits, "0"); len(digits) == 0 {
		return append(dst, '0')
	}
	if text[0] == '-' {
		dst = append(dst, '-')
	}
	return append(dst, digits...)
}

const uuidDigits = 32

var uuidGroups = [...]int{8, 4, 4, 4, 12}

// appendUUID appends text in the standard form if it is a UUID, and otherwise
// nothing. It reads what common parsers read: either letter case, braces, no
// hyphens, and groups without their leading zeros.
func appendUUID(dst, text []byte) []byte {
	if len(text) < len("0-0-0-0-0") {
		return dst
	}
	if text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	hyphenless := len(text) == uuidDigits && all(text, isHex)
	start := len(dst)
	for i, width := range uuidGroups {
		group := text
		switch {
		case hyphenless:
			group, text = text[:width], text[width:]
		case i < len(uuidGroups)-1:
			group, text, _ = bytes.Cut(text, []byte("-"))
		}
		if len(group) > width || !all(group, isHex) {
			return dst[:start]
		}
		if i > 0 {
			dst = append(dst, '-')
		}
		dst = appendFolded(append(dst, "000000000000"[:width-len(group)]...), group)
	}
	return dst
}

// appendIdentifier appends the canonical form of an integer or a UUID, and any
// other text as it is.
func appendIdentifier(dst, text []byte) []byte {
	start := len(dst)
	if dst = appendInt(dst, text); len(dst) == start {
		dst = appendUUID(dst, text)
	}
	if len(dst) == start {
		dst = append(dst, text...)
	}
	return dst
}

// numberSyntax is what one framework or another converts to a number. Some drop
// white space and underscores wherever they are, and read any script's digits.
var numberSyntax = func() *regexp.Regexp {
	const (
		space  = `\x00-\x20\x{85}\x{feff}\p{Z}`
		gap    = `[` + space + `]*`
		digits = `\p{Nd}[\p{Nd}_` + space + `]*`
		hex    = `(0x|#)[\p{Nd}a-f_` + space + `]+`
		other  = `0[bo]_?` + digits
		float  = `(` + digits + `\.?(` + digits + `)?|\.` + digits + `)(e[+-]?` + digits + `)?`
	)
	return regexp.MustCompile(`(?i)^` + gap + `[+-]?` + gap + `(` + hex + `|` + other + `|` + float + `)` + gap + `$`)
}()

func looksLikeNumber(text []byte) bool {
	return !isLetter(text[0]) && numberSyntax.Match(text)
}
