// Package trace finds or makes the id that ties a request's logs and spans together.
package trace

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// The layout of a traceparent: version, trace id, parent id and flags.
const (
	idStart, idEnd         = 3, 35
	parentStart, parentEnd = 36, 52
	traceparentSize        = 55
)

// Context is a request's place in a trace.
type Context struct {
	// ID is the trace id in hex.
	ID []byte
	// started is whether the trace starts here.
	started     bool
	traceparent [traceparentSize]byte
}

// Read takes the id from traceparent or B3, or starts a new trace.
func (c *Context) Read(fields message.Fields) {
	if c.ID = idIn(fields); c.ID != nil {
		c.started = false
		return
	}
	c.ID, c.started = c.traceparent[idStart:idEnd], true
	fillRandom(c.ID)
}

// Pass gives the upstream's request a traceparent, if the trace starts here.
func (c *Context) Pass(fields *message.Fields) {
	if !c.started {
		return
	}
	// Marked as sampled: an upstream that follows its parent would otherwise stop recording anything.
	p := c.traceparent[:]
	copy(p, "00-")
	p[idEnd] = '-'
	fillRandom(p[parentStart:parentEnd])
	copy(p[parentEnd:], "-01")
	fields.DeleteFunc(func(f *message.Field) bool { return f.Is("traceparent") || f.Is("tracestate") })
	fields.Add("traceparent", p)
}

func idIn(fields message.Fields) []byte {
	var b3 []byte
	for i := range fields {
		switch f := &fields[i]; {
		case f.Is("traceparent") && isTraceparent(f.Value):
			return f.Value[idStart:idEnd]
		case f.Is("b3") || f.Is("X-B3-TraceId"):
			if id, _, _ := bytes.Cut(f.Value, []byte("-")); (len(id) == 16 || len(id) == 32) && isID(id) {
				b3 = id
			}
		}
	}
	return b3
}

func isTraceparent(v []byte) bool {
	if len(v) < traceparentSize || v[idStart-1] != '-' || v[idEnd] != '-' || v[parentEnd] != '-' {
		return false
	}
	version := v[:idStart-1]
	// Later versions may add parts.
	endsWell := len(v) == traceparentSize || string(version) != "00" && v[traceparentSize] == '-'
	return endsWell && isHex(version) && string(version) != "ff" &&
		isID(v[idStart:idEnd]) && isID(v[parentStart:parentEnd]) && isHex(v[parentEnd+1:traceparentSize])
}

func isID(b []byte) bool { return isHex(b) && len(bytes.TrimLeft(b, "0")) > 0 }

func isHex(b []byte) bool {
	for _, c := range b {
		if c-'0' > 9 && c-'a' > 5 {
			return false
		}
	}
	return true
}

// fillRandom fills text, whose length is a multiple of 16, with random hex digits.
func fillRandom(text []byte) {
	var word [8]byte
	for ; len(text) > 0; text = text[16:] {
		binary.BigEndian.PutUint64(word[:], rand.Uint64())
		hex.Encode(text, word[:])
	}
}
