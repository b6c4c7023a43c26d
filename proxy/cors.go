package proxy

import (
	"slices"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// addCORS lets the listed pages read Sluice's own answers, and Sluice's fields on any answer.
func (r *request) addCORS() {
	origins, fields := r.site.CORSOrigins, &r.answer.Fields
	if len(origins) == 0 {
		return
	}
	origin := r.in.Fields.Get("Origin")
	named := slices.ContainsFunc(origins, func(o string) bool { return message.EqualFold(origin, o) })
	if !named && (len(origin) == 0 || !slices.Contains(origins, "*")) {
		return
	}
	fields.AddString("Access-Control-Expose-Headers", "Retry-After, RateLimit, RateLimit-Policy, X-Trace-Id")
	switch {
	case r.problem == nil: // who may read the upstream's answer is the upstream's to say
	case named:
		fields.Add("Access-Control-Allow-Origin", origin)
		fields.AddString("Access-Control-Allow-Credentials", "true")
		fields.AddString("Vary", "Origin")
	default:
		fields.AddString("Access-Control-Allow-Origin", "*")
	}
}
