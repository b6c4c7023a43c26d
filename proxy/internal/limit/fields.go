package limit

import (
	"strconv"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Describe adds RateLimit-Policy and RateLimit for the limits that were decided.
func (c *Claim) Describe(fields *message.Fields, arena *message.Arena) {
	c.describe(fields, arena, "RateLimit-Policy", func(b []byte, o *op) []byte {
		b = strconv.AppendInt(append(b, ";q="...), o.count, 10)
		return appendSeconds(append(b, ";w="...), o.rule.budget.period)
	})
	c.describe(fields, arena, "RateLimit", func(b []byte, o *op) []byte {
		b = strconv.AppendInt(append(b, ";r="...), o.remaining, 10)
		return appendSeconds(append(b, ";t="...), max(o.reset, o.delay))
	})
}

func (c *Claim) describe(fields *message.Fields, arena *message.Arena, name string, parameters func([]byte, *op) []byte) {
	list := arena.Room()
	for i := range c.ops {
		o := &c.ops[i]
		if !o.answered {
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
