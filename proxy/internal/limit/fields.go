package limit

import (
	"strconv"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Describe adds RateLimit-Policy and RateLimit for the limits that were decided.
func (c *Claim) Describe(fields *message.Fields, arena *message.Arena) {
	c.describe(fields, arena, "RateLimit-Policy", func(b []byte, o *op) []byte {
		b = strconv.AppendInt(append(b, ";q="...), o.rule.count, 10)
		if o.rule.Concurrent > 0 {
			return append(b, `;qu="concurrent-requests"`...)
		}
		return appendSeconds(append(b, ";w="...), o.rule.budget.period)
	})
	c.describe(fields, arena, "RateLimit", func(b []byte, o *op) []byte {
		b = strconv.AppendInt(append(b, ";r="...), o.remaining, 10)
		switch {
		case o.rule.Concurrent > 0:
			return b
		case o.lacksPermit():
			return appendSeconds(append(b, ";t="...), o.delay)
		default:
			return appendSeconds(append(b, ";t="...), o.reset)
		}
	})
}

func (c *Claim) describe(fields *message.Fields, arena *message.Arena, name string, parameters func([]byte, *op) []byte) {
	list := arena.Room()
	for i := range c.ops {
		o := &c.ops[i]
		if !o.answered || o.action == try {
			continue
		}
		if len(list) > 0 {
			list = append(list, ", "...)
		}
		list = parameters(append(append(append(list, '"'), o.rule.Name...), '"'), o)
	}
	if len(list) > 0 {
		fields.Add(name, arena.Keep(list))
	}
}

func appendSeconds(b []byte, m micros) []byte {
	return strconv.AppendInt(b, message.Seconds(m.duration()), 10)
}
