package wire

import (
	"bytes"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// SplitFields appends the lines of a header block whose characters a parser has
// already vetted. It reports false for the forms that parsers disagree on: bare
// line feeds, folded lines and spaces in a name.
func SplitFields(fields message.Fields, block []byte) (_ message.Fields, strict bool) {
	for len(block) > 0 {
		end := bytes.IndexByte(block, '\n')
		if end < 1 || block[end-1] != '\r' {
			return fields, false
		}
		line := block[:end-1]
		if len(line) == 0 {
			break
		}
		colon := 0
		for colon < len(line) && line[colon] != ':' && line[colon] > ' ' {
			colon++
		}
		if colon == 0 || colon == len(line) || line[colon] != ':' {
			return fields, false
		}
		fields = append(fields, message.Field{Name: line[:colon], Value: trimBlanks(line[colon+1:])})
		block = block[end+1:]
	}
	return fields, true
}

func trimBlanks(b []byte) []byte {
	for len(b) > 0 && (b[0] == ' ' || b[0] == '\t') {
		b = b[1:]
	}
	for len(b) > 0 && (b[len(b)-1] == ' ' || b[len(b)-1] == '\t') {
		b = b[:len(b)-1]
	}
	return b
}
