package limit

import (
	"encoding/binary"

	"github.com/sluice-proxy/sluice/proxy/internal/luastruct"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// appendKeys appends the call's KEYS. It notes where each hash's shards start, counted from 1.
func (c *call) appendKeys(args []any) (_ []any, parts scriptParts) {
	for _, h := range c.used {
		args, parts = append(args, &h.current, &h.previous, &h.index), parts.with(h.budget.algorithm)
	}
	for _, h := range c.used {
		if h.rosterKey = 0; h.roster != "" {
			h.rosterKey, parts = len(args)+1, parts|rosterPart
			args = append(args, &h.roster, &h.hot)
		}
		if h.firstShardKey = 0; !h.namesShards {
			continue
		}
		h.firstShardKey, parts = len(args)+1, parts|shardsPart
		for _, o := range h.plain {
			args = h.appendShardKeys(args, o.key)
		}
		for _, key := range h.others {
			args = h.appendShardKeys(args, *key)
		}
	}
	return args, parts
}

func (c *call) encode() *store.Command {
	now, owner := c.storage.now()
	plan := luastruct.AppendShort(luastruct.AppendNumber(c.plan[:0], now), len(c.used))
	args, parts := c.appendKeys(c.args[:0])
	keys := len(args)
	args = append(args, &c.plan)
	for _, h := range c.used {
		var count, capacity int64
		args = append(args, &generationField, &tallyField)
		for _, o := range h.plain {
			args, count, capacity = append(args, (*store.Text)(&o.key)), o.sendAs(owner), o.capacity()
		}
		for _, key := range h.others {
			args = append(args, key)
		}
		if c.report != nil {
			count = c.report.rule.base
		}
		plan = luastruct.AppendNumber(append(plan, byte(h.budget.algorithm)), h.budget.period)
		plan = luastruct.AppendNumber(plan, h.retention)
		plan = luastruct.AppendShort(luastruct.AppendShort(plan, ownFields+len(h.plain)+len(h.others)), len(h.plain))
		plan = luastruct.AppendNumber(luastruct.AppendNumber(plan, count), capacity)
		plan = luastruct.AppendShort(luastruct.AppendNumber(luastruct.AppendShort(plan, h.mostStates), h.ceiling()), h.firstShardKey)
		plan = h.appendTermsAndCosts(luastruct.AppendShort(plan, h.rosterKey), c.storage.leases)
	}
	for i := range c.steps {
		s := &c.steps[i]
		if s.action == confirm {
			parts |= confirmPart
		}
		if !s.splits() {
			plan = s.appendOp(plan, owner, s.cost, s.total, 0)
			continue
		}
		plan = s.appendOp(plan, owner, s.total, s.total, s.ops)
		for o := s.op; o != nil; o = o.alike {
			plan = s.appendOp(plan, owner, o.cost, o.cost, 0)
		}
	}
	if c.report != nil {
		plan, parts = c.report.exchange.report.Append(plan), parts|reportPart
	}
	c.plan, c.args = plan, args
	c.command = scripts[parts]().Call(keys, args...)
	return c.command
}

func (h *hash) appendTermsAndCosts(plan []byte, leases bool) []byte {
	plan = luastruct.AppendBool(plan, h.costed)
	if h.rosterKey > 0 {
		plan = luastruct.AppendNumber(luastruct.AppendNumber(plan, h.terms.base), h.terms.leastCapacity)
		plan = luastruct.AppendBool(luastruct.AppendNumber(plan, h.terms.longestWait), leases)
	}
	for i := 0; h.costed && i < len(h.plain); i++ {
		plan = appendPermits(plan, h.plain[i].cost)
	}
	return plan
}

// appendOp appends an OP on the step's state. If it is granted, the script skips as many OPs as it covers.
func (s *step) appendOp(plan []byte, owner micros, cost, wanted int64, covers int) []byte {
	place := 1 + ownFields + s.field.index // Lua counts from 1
	if !s.field.plain {
		place += len(s.hash.plain)
	}
	plan = luastruct.AppendBool(luastruct.AppendBool(append(plan, byte(s.action)), s.next != nil), s.hash.budget.reserves.Load())
	plan = luastruct.AppendShort(luastruct.AppendShort(plan, s.hash.number), place)
	plan = appendPermits(appendPermits(luastruct.AppendShort(plan, covers), cost), wanted)
	plan = luastruct.AppendNumber(luastruct.AppendNumber(plan, s.sendAs(owner)), s.capacity())
	return luastruct.AppendNumber(luastruct.AppendNumber(plan, s.rule.wait), s.stamp)
}

func appendPermits(dst []byte, n int64) []byte {
	return binary.LittleEndian.AppendUint32(dst, uint32(n))
}

// sendAs returns the op's count for the script. That of a concurrent permit is its owner, which the op remembers.
func (o *op) sendAs(owner micros) int64 {
	if o.rule.budget.algorithm != concurrent {
		return o.rule.count
	}
	o.owner = owner
	return int64(owner)
}
