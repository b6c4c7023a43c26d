package policy

import (
	"crypto/sha256"
	"encoding/hex"
)

const (
	hashName   = "sha256"
	hashLength = 16 // bytes of the digest that are kept
)

// AppendHash appends the form in which a secret or long value may reach Redis
// and logs: "sha256:" and 32 hex digits. An empty value stays empty. The value
// may lie in the spare capacity of dst.
func AppendHash(dst, value []byte) []byte {
	if len(value) == 0 {
		return dst
	}
	sum := sha256.Sum256(value)
	return hex.AppendEncode(append(dst, hashName+":"...), sum[:hashLength])
}

// NormalizeTag escapes text as a template's own text is escaped, so that a tag
// typed by hand equals the one that a template makes. Percent escapes in text
// are kept, which is how to type a value that contains a colon.
func NormalizeTag(text string) string {
	raw := []byte(text)
	escaped := make([]byte, 0, len(raw))
	for i := 0; i < len(raw); i++ {
		c, isEscape := unescape(raw[i:])
		if isEscape {
			i += 2
		}
		if isEscape || needsEscape(c) {
			escaped = appendEscape(escaped, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

// needsEscape reports whether c is percent-escaped wherever it appears.
func needsEscape(c byte) bool { return c <= ' ' || c > '~' || c == '%' }

func appendEscape(dst []byte, c byte) []byte {
	const digits = "0123456789ABCDEF"
	return append(dst, '%', digits[c>>4], digits[c&0xf])
}

// appendEscaped appends text, escaping the reserved bytes as well.
func appendEscaped(dst, text []byte, reserved [3]byte) []byte {
	for _, c := range text {
		if needsEscape(c) || c == reserved[0] || c == reserved[1] || c == reserved[2] {
			dst = appendEscape(dst, c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}

// unescape returns the first byte of text, decoded if a percent escape is there.
func unescape(text []byte) (c byte, isEscape bool) {
	if text[0] != '%' || len(text) < 3 {
		return text[0], false
	}
	var decoded [1]byte
	if !isHex(text[1]) || !isHex(text[2]) {
		return text[0], false
	}
	_, _ = hex.Decode(decoded[:], text[1:3]) // Both digits are valid.
	return decoded[0], true
}
