package accesslog

import (
	"bytes"
	"encoding/hex"
	"strconv"
	"strings"
	"time"
)

const commonTime = "02/Jan/2006:15:04:05 -0700"

var (
	common    = &Format{Name: "common", Query: true}
	combined  = &Format{Name: "combined", Query: true, Headers: []string{"referer", "user-agent"}}
	forwarded = &Format{Name: "combined with X-Forwarded-For", Query: true, Headers: []string{"referer", "user-agent", "x-forwarded-for"}}
	ingress   = &Format{Name: "ingress-nginx", Query: true, Headers: combined.Headers}
	alb       = &Format{Name: "AWS ALB", Query: true, Headers: []string{"user-agent"}}
)

// parseCommon reads the common format and those that add fields to it.
func (p *parser) parseCommon(line []byte) kind {
	e := &p.entry
	end := bytes.Index(line, []byte(`] "`))
	start := end - len(commonTime)
	if start < 1 || line[start-1] != '[' || !p.setPeer(line[:start-1]) {
		return unreadable
	}
	at, timeOK := p.commonTime(line[start:end])
	requestLine, rest, requestOK := quoted(line[end+2:])
	status, rest := word(rest)
	size, rest := word(rest)
	if !timeOK || !requestOK || !p.setAnswer(status, size) {
		return unreadable
	}
	e.Format = common
	if from, rest, ok := quoted(rest); ok {
		agent, rest, ok := quoted(rest)
		if ok {
			e.Format = combined
			p.addHeader(referer, unescape(from))
			p.addHeader(userAgent, unescape(agent))
			p.setExtras(rest)
		}
	}
	p.coarse = true
	p.ended(at)
	return p.setRequestLine(requestLine)
}

// setPeer reads the fields before the time: the client, its identity and its user, and before
// them "host:port" in Apache's vhost_combined. A client may be a name, or nginx's "unix:".
func (p *parser) setPeer(fields []byte) bool {
	e := &p.entry
	client, rest := word(fields)
	second, rest := word(rest)
	if port := bytes.LastIndexByte(client, ':'); port > 0 && string(second) != "-" {
		if e.Peer = address(second); e.Peer.IsValid() {
			e.Host = client[:port]
			return true
		}
	}
	if e.Peer = address(client); e.Peer.IsValid() {
		return len(rest) > 0
	}
	return string(second) == "-" && (string(client) == "unix:" || !bytes.ContainsAny(client, ":,"))
}

func (p *parser) commonTime(text []byte) (time.Time, bool) {
	const seconds = len("02/Jan/2006:15:04:")
	second, ok := number(text[seconds : seconds+2])
	minute := [len(commonTime)]byte(text)
	minute[seconds], minute[seconds+1] = '0', '0'
	if minute != p.minuteText {
		at, err := time.Parse(commonTime, string(minute[:]))
		if err != nil {
			return at, false
		}
		p.minuteText, p.minute = minute, at
	}
	return p.minute.Add(time.Duration(second) * time.Second), ok && second <= 60
}

func (p *parser) setAnswer(status, size []byte) bool {
	code, codeOK := number(status)
	n, sizeOK := number(size)
	// nginx logs 499 and 444, and ALB 460, for a connection that closed with no answer.
	if code >= 100 && code != 499 && code != 444 && code != 460 {
		p.entry.Status = int(code)
	}
	p.entry.Size = n
	return (codeOK && code < 1000 || string(status) == "-") && (sizeOK || string(size) == "-")
}

// setExtras reads what follows the combined format in nginx's stock configuration, or in ingress-nginx's.
func (p *parser) setExtras(extras []byte) {
	if list, _, ok := quoted(extras); ok {
		if string(list) == "-" || isAddressList(list) {
			p.entry.Format = forwarded
			p.addHeader(forwardedFor, list)
		}
		return
	}
	length, rest := word(extras)
	took, rest := word(rest)
	if _, ok := number(length); ok && len(rest) > 0 && rest[0] == '[' {
		if d := seconds(took); d >= 0 {
			p.entry.Format, p.entry.Duration = ingress, d
		}
	}
}

// isAddressList goes by the last item, which a proxy has added. A client may have sent anything before it.
func isAddressList(list []byte) bool {
	return address(bytes.TrimSpace(list[bytes.LastIndexByte(list, ',')+1:])).IsValid()
}

// parseALB reads a line of an Application Load Balancer, after its type.
func (p *parser) parseALB(rest []byte) kind {
	// These are positions among the fields, as AWS documents them.
	const ended, client, firstTime, status, size, requestLine, agent, created = 0, 2, 4, 7, 10, 11, 12, 20
	var fields [created + 1][]byte
	for i := range fields {
		var isQuoted bool
		if fields[i], rest, isQuoted = quoted(rest); !isQuoted {
			if i == requestLine || i == agent {
				return unreadable
			}
			fields[i], rest = word(rest)
		}
	}
	end, err := time.Parse(time.RFC3339, view(fields[ended]))
	port := bytes.LastIndexByte(fields[client], ':')
	if err != nil || port < 0 || !p.setAnswer(fields[status], fields[size]) {
		return unreadable
	}
	e := &p.entry
	e.Format, e.Peer, e.Duration = alb, address(fields[client][:port]), 0
	if start, err := time.Parse(time.RFC3339, view(fields[created])); err == nil {
		e.Duration = max(end.Sub(start), 0)
	} else {
		for _, took := range fields[firstTime:status] {
			e.Duration += max(seconds(took), 0)
		}
	}
	p.ended(end)
	p.addHeader(userAgent, unescape(fields[agent]))
	kind := p.setRequestLine(fields[requestLine])
	// The log adds the listener's port, which a client leaves out if it is the usual one.
	e.Host = bytes.TrimSuffix(bytes.TrimSuffix(e.Host, []byte(":80")), []byte(":443"))
	return kind
}

// setRequestLine allows a missing version, as in HTTP/0.9.
func (p *parser) setRequestLine(line []byte) kind {
	method, rest := word(line)
	target, version := word(rest)
	if len(version) > 0 && !bytes.HasPrefix(version, []byte("HTTP/")) {
		return noRequest
	}
	return p.setRequest(method, unescape(target))
}

// quoted cuts a quoted field, still escaped, from the start of b. If there is none, rest is b.
func quoted(b []byte) (field, rest []byte, ok bool) {
	if len(b) == 0 || b[0] != '"' {
		return nil, b, false
	}
	for end := 1; ; end++ {
		i := bytes.IndexByte(b[end:], '"')
		if i < 0 {
			return nil, b, false
		}
		end += i
		slashes := 0
		for b[end-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 && (end+1 == len(b) || b[end+1] == ' ') {
			return b[1:end], b[min(end+2, len(b)):], true
		}
	}
}

// unescape undoes nginx's \xHH, and Apache's escapes in the style of C.
func unescape(b []byte) []byte {
	if bytes.IndexByte(b, '\\') < 0 {
		return b
	}
	out := make([]byte, 0, len(b))
	for i := 0; i < len(b); i++ {
		c := b[i]
		if c == '\\' && i+1 < len(b) {
			var decoded [1]byte
			if j := strings.IndexByte(`"\bnrtv`, b[i+1]); j >= 0 {
				c, i = "\"\\\b\n\r\t\v"[j], i+1
			} else if b[i+1] == 'x' && i+3 < len(b) {
				if _, err := hex.Decode(decoded[:], b[i+2:i+4]); err == nil {
					c, i = decoded[0], i+3
				}
			}
		}
		out = append(out, c)
	}
	return out
}

func number(b []byte) (n int64, ok bool) {
	if len(b) == 0 || len(b) > 18 {
		return 0, false
	}
	for _, c := range b {
		if c < '0' || c > '9' {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, true
}

func seconds(b []byte) time.Duration { return duration(view(b), time.Second) }

// duration reads a number of units. It is negative for anything else, and for more than a year.
func duration(text string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(text, 64)
	if n *= float64(unit); err == nil && n >= 0 && n < float64(365*24*time.Hour) {
		return time.Duration(n + 0.5)
	}
	return -1
}
