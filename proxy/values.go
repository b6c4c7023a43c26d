package proxy

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/clientip"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// scope returns what the templates of a matching route read.
func (r *request) scope(m policy.Match) policy.Scope {
	return policy.Scope{Pattern: m.Pattern, Path: &r.path, Values: r}
}

// AppendValue implements policy.Values. Of repeated values the first counts, so adding one makes no new key.
func (r *request) AppendValue(dst []byte, v policy.Variable) []byte {
	switch v.Source {
	case policy.FromClientIP:
		return clientip.AppendKey(dst, r.address, int(r.ipv6Prefix))
	case policy.FromHeader:
		if v.Name == "host" { // it is not among the fields
			return append(dst, r.host...)
		}
		return append(dst, r.in.Fields.Get(v.Name)...)
	case policy.FromQuery:
		return appendQueryValue(dst, r.in, v.Name)
	case policy.FromCookie:
		return append(dst, cookieValue(r.in.Fields, v.Name)...)
	case policy.FromMethod:
		return append(dst, upperCase(r.in.Method)...)
	case policy.FromHost:
		return append(dst, r.host...)
	case policy.FromCreated:
		if location := r.pathIn("Location"); location != nil {
			return location.AppendLast(dst)
		}
	}
	return dst
}

func appendQueryValue(dst []byte, in *message.Request, name string) []byte {
	_, query := in.SplitTarget()
	args := fasthttp.AcquireArgs()
	defer fasthttp.ReleaseArgs(args)
	args.ParseBytes(query)
	return append(dst, args.Peek(name)...)
}

func cookieValue(fields message.Fields, name string) []byte {
	for line := range fields.Values("Cookie") {
		for pair := range bytes.SplitSeq(line, []byte(";")) {
			if key, value := message.CutPair(bytes.TrimSpace(pair)); string(key) == name {
				return value
			}
		}
	}
	return nil
}

func upperCase(text []byte) []byte {
	if bytes.ContainsFunc(text, func(c rune) bool { return 'a' <= c && c <= 'z' }) {
		return bytes.ToUpper(text)
	}
	return text
}
