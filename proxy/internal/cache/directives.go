package cache

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// directives is a field such as Cache-Control, by lower-case name. Of a repeated one the first counts.
type directives map[string]string

func directivesIn(fields message.Fields, field string) directives {
	found := directives{}
	for member := range fields.Members(field) {
		name, value := message.CutPair(member)
		if lower := string(message.AppendLower(nil, name)); !found.has(lower) {
			found[lower] = string(value)
		}
	}
	return found
}

// has reports whether any of the directives is there.
func (d directives) has(names ...string) bool {
	for _, name := range names {
		if _, found := d[name]; found {
			return true
		}
	}
	return false
}

// seconds returns a directive's time, which is zero if it is missing or malformed.
func (d directives) seconds(name string) time.Duration { return parseSeconds(d[name]) }

// parseSeconds reads delta-seconds. One that is too large reads as 2^31 (RFC 9111, 1.2.2).
func parseSeconds(text string) time.Duration {
	seconds, err := strconv.ParseUint(text, 10, 31)
	if err != nil && !errors.Is(err, strconv.ErrRange) {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

func dateIn(fields message.Fields, name string) (time.Time, bool) {
	text := fields.Get(name)
	if text == nil {
		return time.Time{}, false
	}
	date, err := http.ParseTime(string(text))
	return date, err == nil
}
