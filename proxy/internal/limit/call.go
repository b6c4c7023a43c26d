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
	size    int    // in ops
	steps   []step // the ops that are not plain

	// known has every hash that this call has ever used, and used those of this round.
	known  map[hashID]*hash
	used   []*hash
	fields map[fieldID]field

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
	// number is its place among the call's hashes, from 1, and 0 while it is not in use.
	number int
	// plain are the ops that need no more said than their keys: each is the first
	// on its key, and a request's only take, under one rule that does not wait.
	plain []*op
	// others are the keys that no plain op has.
	others []*store.Text
}

type fieldID struct {
	hash *hash
	key  string
}

// field is a key's place among a hash's plain ops, or among its others.
type field struct {
	plain bool
	index int
}

// step is an op and the place of its state.
type step struct {
	*op
	hash  *hash
	field field
}

// generationField holds a hash's own dates. No key has a control character.
var generationField = store.Text("\x00")

func newCall(storage *redisStorage) *call {
	return &call{storage: storage, known: map[hashID]*hash{}, fields: map[fieldID]field{}}
}

// add adds a chain of ops.
func (c *call) add(first *op) {
	for o := first; o != nil; o = o.next {
		c.size++
		h := c.hashOf(o)
		id := fieldID{h, message.String(o.key)}
		f, seen := c.fields[id]
		switch {
		case seen:
		case first.next == nil && o.action == take && o.rule.wait == 0 && (len(h.plain) == 0 || h.plain[0].rule == o.rule):
			c.fields[id], h.plain = field{true, len(h.plain)}, append(h.plain, o)
			continue
		default:
			f = field{false, len(h.others)}
			c.fields[id], h.others = f, append(h.others, (*store.Text)(&o.key))
		}
		c.steps = append(c.steps, step{o, h, f})
	}
}

func (c *call) hashOf(o *op) *hash {
	id := hashID{o.rule.budget, o.group}
	h := c.known[id]
	if h == nil {
		key := c.storage.store.Key("limit", o.group, id.budget.name)
		h = &hash{hashID: id, current: key, previous: key + ":previous"}
		c.known[id] = h
	}
	if h.number == 0 {
		c.used = append(c.used, h)
		h.number = len(c.used)
	}
	h.retention = max(h.retention, o.rule.retention)
	return h
}

func (c *call) encode() *store.Command {
	now, owner := c.storage.now()
	plan, args := appendNumber(c.plan[:0], now), c.args[:0]
	for _, h := range c.used {
		args = append(args, &h.current, &h.previous)
	}
	args = append(args, &c.plan)

	for _, h := range c.used {
		var count, capacity int64
		args = append(args, &generationField)
		for _, o := range h.plain {
			args, count, capacity = append(args, (*store.Text)(&o.key)), o.sendAs(owner), o.capacity()
		}
		for _, key := range h.others {
			args = append(args, key)
		}
		plan = appendNumber(appendNumber(append(plan, byte(h.budget.algorithm)), h.budget.period), h.retention)
		plan = appendShort(appendShort(plan, 1+len(h.plain)+len(h.others)), len(h.plain))
		plan = appendNumber(appendNumber(plan, count), capacity)
	}
	for _, s := range c.steps {
		chained, place := byte(0), 2+s.field.index // Lua counts from 1, and the generation field is first
		if s.next != nil {
			chained = 1
		}
		if !s.field.plain {
			place += len(s.hash.plain)
		}
		plan = appendShort(appendShort(append(plan, byte(s.action), chained), s.hash.number), place)
		plan = appendNumber(appendNumber(plan, s.sendAs(owner)), s.capacity())
		plan = appendNumber(appendNumber(plan, s.rule.wait), s.stamp)
	}
	c.plan, c.args = plan, args
	c.command = decideScript.Call(2*len(c.used), args...)
	return c.command
}

// sendAs returns the op's count for the script. That of a concurrent permit is its owner, which the op remembers.
func (o *op) sendAs(owner micros) int64 {
	if o.rule.budget.algorithm != concurrent {
		return o.rule.count
	}
	o.owner = owner
	return int64(owner)
}

func appendShort(dst []byte, n int) []byte { return binary.LittleEndian.AppendUint16(dst, uint16(n)) }

func appendNumber[N micros | int64](dst []byte, n N) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
}

const outcomeSize = 4 * 8

// decode hands out the outcomes, if there are any, and empties the call.
func (c *call) decode() {
	if reply := outcomes(message.Bytes(c.command.Text())); len(reply) == outcomeSize*c.size {
		for _, h := range c.used {
			for _, o := range h.plain {
				o.conclude(reply.next())
			}
		}
		for _, s := range c.steps {
			s.conclude(reply.next())
		}
	}
	for _, h := range c.used {
		h.number, h.retention, h.plain, h.others = 0, 0, h.plain[:0], h.others[:0]
	}
	clear(c.fields)
	c.size, c.steps, c.used, c.command = 0, c.steps[:0], c.used[:0], nil
}

// outcomes is the part of the script's reply that has not been read.
type outcomes []byte

func (r *outcomes) next() outcome {
	number := func(i int) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64((*r)[8*i:]))) }
	found := outcome{delay: micros(number(0)), remaining: number(1), reset: micros(number(2)), stamp: micros(number(3))}
	*r = (*r)[outcomeSize:]
	return found
}
