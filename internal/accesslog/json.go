package accesslog

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

var (
	sluice = &Format{Name: "Sluice"}
	caddy  = &Format{Name: "Caddy", Query: true, AllHeaders: true, Hidden: []string{"authorization", "cookie", "proxy-authorization", "set-cookie"}}
	// Caddy's filters can delete the headers from a log.
	bareCaddy = &Format{Name: "Caddy", Query: true}
	traefik   = &Format{Name: "Traefik", Query: true, Headers: []string{"x-forwarded-for"}}
	envoy     = &Format{Name: "Envoy", Query: true}
)

type member struct {
	name  string
	value gjson.Result
}

// members are those of a line's object, which is walked only once.
type members []member

// get gives the value of the first name that is there.
func (m members) get(names ...string) gjson.Result {
	for _, name := range names {
		for i := range m {
			if m[i].name == name {
				return m[i].value
			}
		}
	}
	return gjson.Result{}
}

func (m members) has(names ...string) bool { return m.get(names...).Exists() }

func (m members) bytes(names ...string) []byte { return []byte(m.get(names...).Str) }

func (p *parser) parseJSON(line []byte) kind {
	if !gjson.ValidBytes(line) {
		return unreadable
	}
	m := p.members[:0]
	gjson.ParseBytes(line).ForEach(func(name, value gjson.Result) bool {
		m = append(m, member{name.Str, value})
		return true
	})
	p.members = m
	switch message, logger := m.get("msg", "message"), m.get("logger").Str; {
	case message.Str == "request" && m.has("duration_us"):
		return p.parseSluice(m)
	case m.has("request") && (strings.HasPrefix(logger, "http.log.access") || message.Str == "handled request"):
		return p.parseCaddy(m)
	case m.has("RequestMethod"):
		return p.parseTraefik(m)
	case m.has("start_time") && m.has("response_code"):
		return p.parseEnvoy(m)
	case m.has("log") && m.has("stream"):
		// Docker wraps each line of a container.
		return p.parse(m.bytes("log"))
	case message.Exists() && message.Str != "request" && m.has("level") &&
		(m.has("ts") && logger != "" || m.has("trace_id") && m.has("error") || m.has("ts", "time") && !m.has("method", "status", "request", "url", "uri")):
		// The server speaks of itself.
		return nothing
	}
	return unreadable
}

func (p *parser) parseSluice(m members) kind {
	end, ok := p.jsonTime(m.get("time"))
	if !ok || !m.has("method") || !m.has("path") {
		return unreadable
	}
	// Sluice logs fractions of a second, so a time without one is exact.
	p.coarse = false
	e := &p.entry
	e.Format, e.Peer, e.Host = sluice, address(m.bytes("client")), m.bytes("host")
	e.Status, e.Duration = int(m.get("status").Int()), duration(m.get("duration_us").Raw, time.Microsecond)
	p.ended(end)
	// The strings are copied so that they do not pin the whole line.
	text := func(name string) string { return strings.Clone(m.get(name).Str) }
	e.Own = &Own{Server: text("server"), Outcome: text("outcome"), CacheKey: text("cache_key"), Unstored: m.get("unstored").Bool()}
	e.Own.OtherMethods, e.Own.Fate, e.Own.Locations, e.Own.NoCache = text("other_methods"), text("fate"), text("locations"), m.get("no_cache").Bool()
	if keys := m.get("keys"); keys.IsObject() {
		e.Own.Keys = map[string]string{}
		for template, key := range keys.ForEach {
			e.Own.Keys[strings.Clone(template.Str)] = strings.Clone(key.Str)
		}
	}
	return p.setRequest(m.bytes("method"), m.bytes("path"))
}

func (p *parser) parseCaddy(m members) kind {
	end, ok := p.jsonTime(m.get("ts"))
	e := &p.entry
	e.Format, e.Status, e.Size = bareCaddy, int(m.get("status").Int()), m.get("size").Int()
	took := m.get("duration")
	e.Duration = duration(took.String(), time.Second)
	if d, err := time.ParseDuration(took.Str); err == nil {
		e.Duration = d
	}
	p.ended(end)
	var method, target []byte
	for name, value := range m.get("request").ForEach {
		switch name.Str {
		case "remote_ip", "remote_addr":
			e.Peer = address([]byte(value.Str))
		case "method":
			method = []byte(value.Str)
		case "host":
			e.Host = []byte(value.Str)
		case "uri":
			target = []byte(value.Str)
		case "headers":
			e.Format = caddy
			for name, values := range value.ForEach {
				if slices.ContainsFunc(caddy.Hidden, func(hidden string) bool { return strings.EqualFold(hidden, name.Str) }) {
					continue
				}
				for _, value := range values.ForEach {
					e.Headers = append(e.Headers, Header{[]byte(name.Str), []byte(value.Str)})
				}
			}
		}
	}
	if !ok || method == nil || target == nil {
		return unreadable
	}
	return p.setRequest(method, target)
}

func (p *parser) parseTraefik(m members) kind {
	start, ok := p.jsonTime(m.get("StartUTC", "StartLocal"))
	if !ok || !m.has("RequestPath") {
		return unreadable
	}
	e := &p.entry
	e.Arrived, e.Duration = start, duration(m.get("Duration").Raw, time.Nanosecond)
	e.Peer, e.Host = address(m.bytes("ClientAddr", "ClientHost")), m.bytes("RequestAddr", "RequestHost")
	e.Status, e.Size = int(m.get("DownstreamStatus").Int()), m.get("DownstreamContentSize").Int()
	if p.traefik == nil {
		p.traefik = traefik
	}
	// ClientHost is X-Forwarded-For if the request had one that Traefik trusts.
	if client := m.bytes("ClientHost"); address(client) != e.Peer && !m.has("request_X-Forwarded-For") {
		p.addHeader(forwardedFor, client)
	}
	for i := range m {
		if name, ok := strings.CutPrefix(m[i].name, "request_"); ok && m[i].value.Str != "REDACTED" {
			p.traefik = p.traefik.with(name)
			p.addHeader([]byte(name), []byte(m[i].value.Str))
		}
	}
	e.Format = p.traefik
	return p.setRequest(m.bytes("RequestMethod"), m.bytes("RequestPath"))
}

// parseEnvoy knows the names that Istio and Envoy Gateway use by default. Numbers may be quoted.
func (p *parser) parseEnvoy(m members) kind {
	start, ok := p.jsonTime(m.get("start_time"))
	target := m.get("path", "x-envoy-origin-path")
	if !ok || !target.Exists() {
		return unreadable
	}
	e := &p.entry
	e.Arrived, e.Duration = start, duration(m.get("duration").String(), time.Millisecond)
	e.Peer = address(m.bytes("downstream_direct_remote_address", "downstream_remote_address"))
	e.Status, e.Size = int(m.get("response_code").Int()), m.get("bytes_sent").Int()
	if host := m.bytes("authority", ":authority"); string(host) != "-" {
		e.Host = host
	}
	if p.envoy == nil {
		p.envoy = envoy
	}
	header := func(name []byte, keys ...string) {
		if value := m.get(keys...); value.Exists() {
			p.envoy = p.envoy.with(view(name))
			p.addHeader(name, []byte(value.Str))
		}
	}
	header(userAgent, "user_agent", "user-agent")
	header(forwardedFor, "x_forwarded_for", "x-forwarded-for")
	e.Format = p.envoy
	return p.setRequest(m.bytes("method"), []byte(target.Str))
}

// with gives a format that also has a header. Which ones Traefik and Envoy log is up to their
// configuration, so it is learned from the lines.
func (f *Format) with(header string) *Format {
	const most = 128
	if len(f.Headers) == most || len(header) > most ||
		slices.ContainsFunc(f.Headers, func(known string) bool { return strings.EqualFold(known, header) }) {
		return f
	}
	wider := *f
	wider.Headers = append(slices.Clip(f.Headers), strings.Clone(strings.ToLower(header)))
	return &wider
}

// jsonTime reads RFC 3339, or a Unix time in any of the units that Caddy offers, and notes if it is coarse.
func (p *parser) jsonTime(value gjson.Result) (at time.Time, ok bool) {
	if value.Type == gjson.Number {
		n := value.Num
		for i := 0; i < 3 && n > 1e11; i++ {
			n /= 1000
		}
		at, ok = time.UnixMicro(int64(math.Round(n*1e6))), n > 0 && n <= 1e11
	} else {
		var err error
		if at, err = time.Parse(time.RFC3339, value.Str); err != nil {
			at, err = time.Parse("2006-01-02T15:04:05Z0700", value.Str)
		}
		ok = err == nil
	}
	p.coarse = at.Nanosecond() == 0 && !strings.Contains(value.Raw, ".")
	return at, ok
}
