package cache

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// keyer builds keys in room that it reuses.
type keyer struct {
	text    []byte
	scratch []byte
	// lines are the request's fields that are in its primary key, by name.
	lines []keyedLine
}

// keyedLine is a request field with its name in lower case.
type keyedLine struct{ name, value []byte }

// part adds text with its length, so that no two lists of parts read the same.
func (k *keyer) part(text []byte) {
	k.text = append(binary.AppendUvarint(k.text, uint64(len(text))), text...)
}

// keep returns what was appended to the scratch room to make grown.
func (k *keyer) keep(grown []byte) []byte {
	added := grown[len(k.scratch):]
	k.scratch = grown
	return added
}

// primary returns the key of a request, before anything is known about its answer.
func (k *keyer) primary(rule *Rule, r *Request) key {
	k.text, k.scratch = append(k.text[:0], rule.fingerprint[:]...), k.scratch[:0]
	k.part(message.Bytes(r.Upstream))
	k.part(r.Scheme)
	k.part(keyedHost(r.Host))
	k.part(k.keyedTarget(rule, r))
	k.findLines(rule, r)
	for _, line := range k.lines {
		k.part(line.name)
		k.part(line.value)
	}
	return hash(k.text)
}

// keyedHost leaves the port off a loopback host, where it only tells replicas apart.
func keyedHost(host []byte) []byte {
	for _, local := range [...]string{"127.0.0.1:", "localhost:", "[::1]:"} {
		if strings.HasPrefix(message.String(host), local) {
			return host[:len(local)-1]
		}
	}
	return host
}

func (k *keyer) keyedTarget(rule *Rule, r *Request) []byte {
	path, query := r.SplitTarget()
	if len(rule.IgnoreQuery) == 0 || len(query) == 0 {
		return r.Target
	}
	target, separator := append(k.scratch, path...), byte('?')
	for pair := range bytes.SplitSeq(query, []byte("&")) {
		// Some servers split at a semicolon too, and would find another parameter in this one.
		if name, _, _ := bytes.Cut(pair, []byte("=")); !rule.ignores(name) || bytes.IndexByte(pair, ';') >= 0 {
			target, separator = append(append(target, separator), pair...), '&'
		}
	}
	return k.keep(target)
}

func (r *Rule) ignores(parameter []byte) bool {
	return slices.ContainsFunc(r.IgnoreQuery, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return string(parameter) == pattern || open && strings.HasPrefix(message.String(parameter), prefix)
	})
}

func (k *keyer) findLines(rule *Rule, r *Request) {
	k.lines = k.lines[:0]
	for i := range r.Fields {
		name, value := k.keep(message.AppendLower(k.scratch, r.Fields[i].Name)), r.Fields[i].Value
		switch credential := string(name) == "authorization" || string(name) == "cookie"; {
		case neverKeyed[string(name)]:
			continue
		case rule.Vary != nil && slices.Contains(rule.Vary, message.String(name)), credential && !rule.Shared:
		case rule.Vary != nil, credential, harmless[string(name)], string(name) == rule.clientIPHeader && string(name) != "forwarded":
			continue
		default:
			var tells bool
			if value, tells = k.telling(name, value, r); !tells {
				continue
			}
		}
		k.lines = append(k.lines, keyedLine{name, value})
	}
	slices.SortStableFunc(k.lines, func(a, b keyedLine) int { return bytes.Compare(a.name, b.name) })
}

// telling returns the part of a value that could change an answer, and whether there is one.
// Some fields are harmless only in part, or only while they repeat what the key has anyway.
func (k *keyer) telling(name, value []byte, r *Request) (_ []byte, tells bool) {
	switch string(name) {
	case "x-forwarded-scheme", "x-scheme", "cloudfront-forwarded-proto":
		return value, !bytes.Equal(value, r.Scheme)
	case "x-forwarded-host":
		return value, !bytes.Equal(value, r.Host)
	case "x-forwarded-port":
		return value, string(value) != defaultPorts[string(r.Scheme)]
	case "forwarded":
		value = k.membersExcept(bytes.ReplaceAll(value, []byte(";"), []byte(",")), "for=", "by=")
	case "baggage":
		value = k.membersExcept(value, "sentry-")
	default:
		return value, true
	}
	return value, len(value) > 0
}

var defaultPorts = map[string]string{"http": "80", "https": "443"}

func (k *keyer) membersExcept(list []byte, prefixes ...string) []byte {
	kept := k.scratch
	for member := range bytes.SplitSeq(list, []byte(",")) {
		member = bytes.TrimSpace(member)
		if !slices.ContainsFunc(prefixes, func(p string) bool { return message.HasPrefixFold(member, p) }) {
			kept = append(append(kept, member...), ',')
		}
	}
	return k.keep(kept)
}

// names lists the fields that are in the primary key.
func (k *keyer) names() (names []string) {
	for _, line := range k.lines {
		names = append(names, string(line.name))
	}
	return slices.Compact(names)
}

// variant returns the key of the variant that a request selects, given an answer's Vary.
func (k *keyer) variant(primary key, vary message.Fields, r *Request) key {
	k.text = append(k.text[:0], primary[:]...)
	for name := range vary.Members("Vary") {
		k.part(name)
		k.part(k.selecting(name, r))
	}
	variant := hash(k.text)
	variant[0] = primary[0] // the same group, so that one script can reach both
	return variant
}

// selecting returns the form in which two requests' values of a field are compared (RFC 9111, 4.1).
func (k *keyer) selecting(name []byte, r *Request) []byte {
	form, field := k.scratch, message.String(name)
	if r.Fields.Has(field) {
		form = append(form, '=')
	}
	if message.EqualFold(name, "Accept-Encoding") || message.EqualFold(name, "Accept-Language") {
		for member := range r.Fields.Members(field) {
			form = append(message.AppendLower(form, member), ',')
		}
		return k.keep(form)
	}
	for value := range r.Fields.Values(field) {
		form = append(append(form, value...), ", "...)
	}
	// The upstream sees these with the peer added.
	if message.EqualFold(name, "X-Forwarded-For") || message.EqualFold(name, "Forwarded") {
		form = r.Peer.AppendTo(form)
	}
	return k.keep(form)
}
