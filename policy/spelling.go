package policy

import (
	"bytes"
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

// isLowerCaseWord reports whether text is in its one spelling, and surely neither an integer nor a UUID.
// That takes a letter that no hexadecimal number has, and no colon, which may end a UUID's prefix.
func isLowerCaseWord(text []byte) (isWord bool) {
	for _, c := range text {
		if c >= 'a' && c <= 'z' {
			isWord = isWord || c > 'f' && c != 'x'
		} else if !isDigit(c) && c != '-' && c != '_' {
			return false
		}
	}
	return isWord
}

// appendFolded appends text in the one letter case that all its cases share.
func appendFolded(dst, text []byte) []byte {
	for i := 0; i < len(text); i++ {
		c := text[i]
		if isLetter(c) {
			c |= 0x20
		} else if c >= utf8.RuneSelf {
			if r, size := utf8.DecodeRune(text[i:]); size > 1 {
				// Converting to upper case first merges forms such as the two lower-case sigmas.
				dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
				i += size - 1
				continue
			}
		}
		dst = append(dst, c)
	}
	return dst
}

// isInt reports whether text is a decimal integer, with or without a sign.
func isInt(text []byte) bool {
	if len(text) > 0 && (text[0] == '+' || text[0] == '-') {
		text = text[1:]
	}
	return all(text, isDigit)
}

// appendInt appends text with no plus sign or leading zeros if it is a decimal
// integer, and otherwise nothing.
func appendInt(dst, text []byte) []byte {
	switch {
	case !isInt(text):
		return dst
	case isDigit(text[0]):
		return appendDigits(dst, false, text)
	}
	return appendDigits(dst, text[0] == '-', text[1:])
}

func appendDigits(dst []byte, negative bool, digits []byte) []byte {
	if digits = bytes.TrimLeft(digits, "0"); len(digits) == 0 {
		return append(dst, '0')
	}
	if negative {
		dst = append(dst, '-')
	}
	return append(dst, digits...)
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
