// Package accesslog reads the access logs of common servers, and gives their requests in the order of their arrival.
package accesslog

import (
	"net/netip"
	"time"
)

// Entry is one logged request. Its bytes never change, and may be kept.
type Entry struct {
	// Arrived is when the request began, as far as the log tells.
	Arrived time.Time
	// Duration is negative if the log has none.
	Duration time.Duration
	// Peer is whoever connected. It is invalid if the log has no address.
	Peer netip.Addr
	// Host is empty if the log has none. Target is in origin form, as it was sent.
	Method, Host, Target []byte
	// Status is zero if no answer was sent, and Size, of the answer's body, is zero if the log has none.
	Status int
	Size   int64
	// Headers are the request's, as far as they are logged and were sent.
	Headers []Header
	Format  *Format
	// Own is set for a line of Sluice's.
	Own *Own
}

// Header is one line of a request's header block, unescaped.
type Header struct{ Name, Value []byte }

// Format says what a kind of line can tell. Lines of one kind share one.
type Format struct {
	Name string
	// Query is whether a target has its query.
	Query bool
	// Headers are those, in lower case, that a line has if the request had them. With AllHeaders that is
	// every one but those in Hidden, whose values the server withholds.
	Headers, Hidden []string
	AllHeaders      bool
}

// Own is what only Sluice's log has. Its Peer is the client's address, found by the trust rules of that time.
type Own struct {
	Server, Outcome string
	// OtherMethods are those that a POST said it stands for, with commas between them.
	OtherMethods string
	// Keys has what templates gave for the request, by the template's text, with spaces between several results.
	Keys map[string]string
	// CacheKey is empty if the cache took no part, and Unstored is whether the answer itself forbade storing it.
	CacheKey string
	Unstored bool
	// NoCache is whether the client asked the cache for a new answer.
	NoCache bool
	// Fate is what became of the request at the upstream, if the status does not show it.
	Fate string
	// Locations are the cached paths that a write's answer named, with a space between them.
	Locations string
}

// LongestOwnText is where Sluice's log cuts a path.
const LongestOwnText = 2 << 10
