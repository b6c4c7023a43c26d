package limit

import (
	"github.com/sluice-proxy/sluice/proxy/internal/luastruct"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

const outcomeSize = 4 * 8

// decode hands out the outcomes, if there are any, and empties the call.
func (c *call) decode() {
	reply := outcomes(message.Bytes(c.command.Text()))
	_, wantsShards := c.command.Val().(int64)
	switch {
	case wantsShards && c.report != nil:
		c.report.delay = notWithoutShards
	case wantsShards:
		c.conclude(func() outcome { return outcome{delay: notWithoutShards} })
	case c.report != nil && len(reply) > outcomeSize:
		c.used[0].noteUsage(reply.usage(), c.used[0].retention)
		c.report.exchange.reply = reply
	case c.report == nil && len(reply) == outcomeSize*(c.outcomeCount()+len(c.used)):
		c.conclude(reply.next)
		for _, h := range c.used {
			u := reply.usage()
			if h.noteUsage(u, h.retention); u.reserve > 0 {
				c.markProvisional(h, u.reserve)
			}
		}
	}
	for _, h := range c.used {
		h.number, h.retention, h.plain, h.others, h.costed = 0, 0, h.plain[:0], h.others[:0], false
		clear(h.fields)
	}
	c.size, c.steps, c.used, c.command, c.report = 0, c.steps[:0], c.used[:0], nil, nil
}

func (c *call) conclude(next func() outcome) {
	for _, h := range c.used {
		for _, o := range h.plain {
			o.conclude(next())
		}
	}
	for i := range c.steps {
		s := &c.steps[i]
		found := next()
		s.share(found)
		if !s.splits() {
			continue
		}
		for o := s.op; o != nil; o = o.alike {
			if alone := next(); found.stamp == 0 {
				o.conclude(alone)
			}
		}
	}
}

func (c *call) outcomeCount() int {
	n := len(c.steps)
	for i := range c.steps {
		if s := &c.steps[i]; s.splits() {
			n += s.ops
		}
	}
	for _, h := range c.used {
		n += len(h.plain)
	}
	return n
}

// share gives each of the step's ops what it would have found in its turn.
func (s *step) share(found outcome) {
	for o := s.op; o != nil; o = o.alike {
		o.conclude(found)
		if found.stamp == 0 {
			continue
		}
		if found.remaining -= o.cost; found.remaining <= 0 { // the log is full until its oldest entry expires
			found = outcome{delay: found.reset, reset: found.reset}
		}
	}
}

// outcomes is the part of the script's reply that has not been read.
type outcomes []byte

func (r *outcomes) numbers() (numbers [4]int64) {
	for i := range numbers {
		numbers[i] = luastruct.Number((*r)[8*i:])
	}
	*r = (*r)[outcomeSize:]
	return numbers
}

func (r *outcomes) usage() usage {
	numbers := r.numbers()
	return usage{bytes: numbers[0], otherBytes: numbers[1], sharded: numbers[2] != 0, reserve: numbers[3]}
}

func (r *outcomes) next() outcome {
	numbers := r.numbers()
	return outcome{delay: micros(numbers[0]), remaining: numbers[1], reset: micros(numbers[2]), stamp: micros(numbers[3])}
}
