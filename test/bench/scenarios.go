package main

import (
	"strings"
	"time"
)

// outcome is what becomes of most of a scenario's requests.
type outcome string

const (
	forwarded outcome = "forwarded"
	cached    outcome = "cached"
	refused   outcome = "refused"
)

// rate is the sliding limit on each client address.
type rate struct {
	Permits int
	Period  time.Duration
}

// scenario is one shape of load. The templates read its exported fields.
type scenario struct {
	name        string
	Outcome     outcome
	Connections int
	Clients     int // addresses in X-Forwarded-For, taken in turn
	Paths       int // URLs, taken in turn
	BodyBlocks  int // an answer's body is its path and this many blocks
	Limit       rate
}

var hundredPerSecond = rate{Permits: 100, Period: time.Second}

var scenarios = []scenario{
	{name: "forward", Outcome: forwarded, Connections: 64, Clients: 10_000, Paths: 100, BodyBlocks: 1, Limit: hundredPerSecond},
	{name: "hit", Outcome: cached, Connections: 64, Clients: 10_000, Paths: 100, BodyBlocks: 1, Limit: hundredPerSecond},
	{name: "flood", Outcome: refused, Connections: 64, Clients: 1, Paths: 1, BodyBlocks: 1, Limit: hundredPerSecond},
}

func (s scenario) String() string { return s.name }

// Block is the 128 bytes that bodies are made of.
func (scenario) Block() string { return strings.Repeat("0123456789abcdef", 8) }

// body is what the upstream answers for a path.
func (s scenario) body(path string) string {
	return path + " " + strings.Repeat(s.Block(), s.BodyBlocks)
}
