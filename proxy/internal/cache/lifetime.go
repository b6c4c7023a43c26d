package cache

import (
	"strings"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// maxGuess bounds the lifetime of an answer that states none.
const maxGuess = time.Hour

// lifetime lets Surrogate-Control shorten a stated lifetime or stand in for a guess,
// and no more: it may be meant for another cache, such as the upstream's own CDN.
func lifetime(fields message.Fields, control, surrogate directives, date time.Time) time.Duration {
	span, stated := statedLifetime(fields, control, date)
	modified, known := dateIn(fields, "Last-Modified")
	// A directive with a target after a semicolon is for that cache alone.
	addressed := surrogate.has("max-age") && !strings.Contains(surrogate["max-age"], ";")
	switch {
	case stated && addressed:
		return min(span, surrogate.seconds("max-age"))
	case stated:
		return span
	case addressed:
		return min(surrogate.seconds("max-age"), maxGuess)
	case known:
		return min(max(date.Sub(modified)/10, 0), maxGuess)
	}
	return 0
}

func statedLifetime(fields message.Fields, control directives, date time.Time) (span time.Duration, stated bool) {
	switch {
	case control.has("no-cache"):
		return 0, true
	case control.has("s-maxage"):
		return control.seconds("s-maxage"), true
	case control.has("max-age"):
		return control.seconds("max-age"), true
	case fields.Has("Expires"):
		expires, _ := dateIn(fields, "Expires") // a malformed one is in the past
		return min(max(expires.Sub(date), 0), maxKeep), true
	}
	return 0, false
}
