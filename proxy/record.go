package proxy

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/proxy/internal/clientip"
	"github.com/sluice-proxy/sluice/proxy/internal/trace"
)

// record writes the access log and ends the span, where those are on.
func (r *request) record() {
	if r.site.Policy.Log.Access {
		r.logAccess()
	}
	if r.span != nil && r.span.Recording() {
		summary := trace.Summary{
			Method: r.in.Method, Path: r.recordedPath(), Scheme: shortened(clientip.Scheme(r.in)), Client: r.ticket.Client().String(),
			Outcome: string(r.ticket.Report().Outcome), Status: r.ticket.Answer().Status, RefusedBy: r.ticket.Report().Refusal.Name,
		}
		if m := r.ticket.Route(); m != nil {
			pattern := m.Pattern.String()
			summary.Route = pattern[strings.IndexByte(pattern, '/'):]
		}
		r.span.End(summary)
	}
}

// maxRecorded is the most of a client's text that a log line or a span holds. Both wait in queues.
const maxRecorded = accesslog.LongestOwnText

func shortened(text []byte) string { return string(text[:min(len(text), maxRecorded)]) }

var pathParameters = regexp.MustCompile(`;[^/]*`)

// recordedPath leaves out the query and ;parameters, which may hold secrets such as a session's id.
func (r *request) recordedPath() string {
	sent, _ := r.in.SplitTarget()
	if !utf8.Valid(sent) { // JSON would make all such bytes one character.
		sent = escapeHighBytes(sent)
	}
	path := shortened(sent)
	if strings.Contains(path, ";") {
		return pathParameters.ReplaceAllLiteralString(path, "")
	}
	return path
}

func escapeHighBytes(path []byte) (escaped []byte) {
	for _, c := range path[:min(len(path), maxRecorded)] {
		if c < utf8.RuneSelf {
			escaped = append(escaped, c)
		} else {
			escaped = fmt.Appendf(escaped, "%%%X", c)
		}
	}
	return escaped
}

// logAccess writes a request's line, whatever the log's level.
func (r *request) logAccess() {
	now := time.Now()
	line := slog.NewRecord(now, slog.LevelInfo, "request", 0)
	line.AddAttrs(
		slog.String("trace_id", string(r.trace.ID)),
		slog.String("client", r.ticket.Client().String()),
		slog.String("method", shortened(r.in.Method)),
		slog.String("host", shortened(r.in.Host)),
		slog.String("path", r.recordedPath()),
		slog.Int("status", r.ticket.Answer().Status),
		slog.String("outcome", string(r.ticket.Report().Outcome)),
		slog.Int64("duration_us", now.Sub(r.ticket.Arrived()).Microseconds()),
		slog.String("server", r.site.Name),
		slog.String("route", r.route.metrics.route),
	)
	if upstream := r.exchange.Tried(); upstream != "" {
		line.AddAttrs(slog.String("upstream", upstream))
	}
	if refusal := r.ticket.Report().Refusal; refusal.Kind != "" {
		line.AddAttrs(slog.String(refusal.Kind, refusal.Name), slog.String("key", string(refusal.Key)))
	}
	r.addForReplay(&line)
	_ = r.proxy.log.Handler().Handle(context.Background(), line) // there is nowhere to report a broken log
}

// addForReplay adds what sluice replay needs beyond the path and the address. Secret values are hashed.
func (r *request) addForReplay(line *slog.Record) {
	if methods := r.ticket.OtherMethods(); len(methods) > 0 {
		line.AddAttrs(slog.String("other_methods", string(bytes.Join(methods, []byte(",")))))
	}
	var keys []slog.Attr
	for template, text := range r.ticket.Texts() {
		if !slices.ContainsFunc(keys, func(a slog.Attr) bool { return a.Key == template.String() }) {
			keys = append(keys, slog.String(template.String(), string(text)))
		}
	}
	if keys != nil {
		line.AddAttrs(slog.GroupAttrs("keys", keys...))
	}
	if fate := r.ticket.Fate(); fate != "" {
		line.AddAttrs(slog.String("fate", string(fate)))
	}
	if paths := r.ticket.LocatedPaths(); paths != nil {
		line.AddAttrs(slog.String("locations", shortened([]byte(strings.Join(paths, " ")))))
	}
	if r.ticket.CacheRoute() == nil {
		return
	}
	if r.in.Fields.Lists("Cache-Control", "no-cache") {
		line.AddAttrs(slog.Bool("no_cache", true))
	}
	if line.AddAttrs(slog.String("cache_key", r.ticket.CacheKey())); r.ticket.Unstorable() {
		line.AddAttrs(slog.Bool("unstored", true))
	}
}
