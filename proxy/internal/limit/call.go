package limit

import (
	"encoding/binary"
	"math"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// call is one run of the script. The formats used here are described in lua/plan.lua.
type call struct {
	storage *redisStorage
	slot    store.Group
	steps   []step

	// known has every hash that this call has ever used, and used those of this round.
	known  map[hashID]*hash
	used   []*hash
	fields map[fieldID]int

	plan    store.Text
	args    []any
	command *store.Command
}

type hashID struct {
	budget *budget
	group  store.Group
}

// hash is where the states of one budget and group are kept.
type hash struct {
	hashID
	current, previous string
	retention         micros
	fields            []store.Text
	// number is its place among the call's hashes, from 1.
	number int
}

type fieldID struct {
	hash *hash
	key  string
}

// step is an op and the place of its state.
type step struct {
	*op
	hash  *hash
	field int
}

// generationField holds a hash's own dates. No key has a control character.
var generationField = store.Text("\x00")

func newCall(storage *redisStorage) *call {
	return &call{storage: storage, known: map[hashID]*hash{}, fields: map[fieldID]int{}}
}

func (c *call) add(o *op) {
	id := hashID{o.rule.budget, o.group}
	h := c.known[id]
	if h == nil {
		key := c.storage.store.Key("limit", o.group, id.budget.name)
		h = &hash{hashID: id, current: key, previous: key + ":previous"}
		c.known[id] = h
	}
	if len(h.fields) == 0 {
		c.used = append(c.used, h)
		h.number, h.retention, h.fields = len(c.used), 0, append(h.fields, generationField)
	}
	h.retention = max(h.retention, o.rule.retention)

	field, seen := c.fields[fieldID{h, message.String(o.key)}]
	if !seen {
		h.fields = append(h.fields, o.key)
		field = len(h.fields)
		c.fields[fieldID{h, message.String(o.key)}] = field
	}
	c.steps = append(c.steps, step{o, h, field})
}

func (c *call) encode() *store.Command {
	now, owner := c.storage.now()
	plan, args := appendNumber(c.plan[:0], now), c.args[:0]
	for _, h := range c.used {
		args = append(args, &h.current, &h.previous)
	}
	args = append(args, &c.plan)

	for _, h := range c.used {
		plan = appendNumber(appendNumber(append(plan, byte(h.budget.algorithm)), h.budget.period), h.retention)
		plan = binary.LittleEndian.AppendUint16(plan, uint16(len(h.fields)))
		for i := range h.fields {
			args = append(args, &h.fields[i])
		}
	}
	for _, s := range c.steps {
		var chained byte
		if s.next != nil {
			chained = 1
		}
		plan = binary.LittleEndian.AppendUint16(append(plan, byte(s.action), chained), uint16(s.hash.number))
		plan = binary.LittleEndian.AppendUint16(plan, uint16(s.field))
		count := s.rule.count
		if s.rule.budget.algorithm == concurrent {
			s.owner, count = owner, int64(owner)
		}
		plan = appendNumber(appendNumber(plan, count), s.capacity())
		plan = appendNumber(appendNumber(plan, s.rule.wait), s.stamp)
	}
	c.plan, c.args = plan, args
	c.command = decideScript.Call(2*len(c.used), args...)
	return c.command
}

func appendNumber[N micros | int64](dst []byte, n N) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
}

const outcomeSize = 4 * 8

// decode hands out the outcomes, if there are any, and empties the call.
func (c *call) decode() {
	if reply := message.Bytes(c.command.Text()); len(reply) == outcomeSize*len(c.steps) {
		next := func() micros {
			n := math.Float64frombits(binary.LittleEndian.Uint64(reply))
			reply = reply[8:]
			return micros(n)
		}
		for _, s := range c.steps {
			s.conclude(outcome{delay: next(), remaining: int64(next()), reset: next(), stamp: next()})
		}
	}
	for _, h := range c.used {
		h.fields = h.fields[:0]
	}
	clear(c.fields)
	c.steps, c.used, c.command = c.steps[:0], c.used[:0], nil
}
