package limit

import "github.com/sluice-proxy/sluice/proxy/internal/store"

// action is what an op does. The script knows the same numbers.
type action uint8

const (
	take action = iota
	refund
)

// op is one thing to do to one key's state, and then its outcome.
type op struct {
	action action
	rule   *Rule
	key    []byte
	count  int64 // permits in a period
	outcome

	// For Redis: where the key lives, and the next op that is decided together with this one.
	redis *redisStorage
	group store.Group
	next  *op
}

type outcome struct {
	answered bool
	// delay is how long it is until a permit is free.
	delay micros
	// remaining is how many permits are left, and reset how long it is until there are more.
	remaining int64
	reset     micros
	// stamp identifies the permit that was taken, and is zero if none was.
	stamp micros
}

func (o *op) refuses() bool { return o.answered && o.delay > 0 }
