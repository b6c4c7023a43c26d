package cache

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// keyer builds keys in room that it reuses.
type keyer struct {
	text  []byte
	lines []keyedLine
	names []byte
}

// keyedLine is a request field that is part of the key, with its name in lower case.
type keyedLine struct{ name, value []byte }

// part adds text with its length, so that no two lists of parts read the same.
func (k *keyer) part(text []byte) {
	k.text = append(binary.AppendUvarint(k.text, uint64(len(text))), text...)
}

// primary returns the key of a request, before anything is known about its answer.
func (k *keyer) primary(rule *Rule, r *Request) key {
	k.text = append(k.text[:0], rule.fingerprint[:]...)
	k.part(message.Bytes(r.Upstream))
	k.part(r.Scheme)
	k.part(r.Host)
	k.part(r.Target)
	for _, line := range k.keyedLines(r) {
		k.part(line.name)
		k.part(line.value)
	}
	return hash(k.text)
}

// keyedLines returns the fields that tell callers apart, sorted by name.
func (k *keyer) keyedLines(r *Request) []keyedLine {
	k.lines, k.names = k.lines[:0], k.names[:0]
	for i := range r.Fields {
		start := len(k.names)
		k.names = message.AppendLower(k.names, r.Fields[i].Name)
		if name := k.names[start:]; !neverKeyed[string(name)] && !harmless[string(name)] {
			k.lines = append(k.lines, keyedLine{name, r.Fields[i].Value})
		}
	}
	slices.SortStableFunc(k.lines, func(a, b keyedLine) int { return bytes.Compare(a.name, b.name) })
	return k.lines
}

// variant returns the key of the variant that a request selects, given an answer's Vary.
func (k *keyer) variant(primary key, vary message.Fields, r *Request) key {
	k.text = append(k.text[:0], primary[:]...)
	for name := range vary.Members("Vary") {
		k.part(name)
		if r.Fields.Has(message.String(name)) {
			k.text = append(k.text, 1)
		}
		for value := range r.Fields.Values(message.String(name)) {
			k.part(value)
		}
		// The upstream sees these with the peer added.
		if message.EqualFold(name, "X-Forwarded-For") || message.EqualFold(name, "Forwarded") {
			k.text = r.Peer.AppendTo(k.text)
		}
		k.text = append(k.text, 0)
	}
	return hash(k.text)
}
