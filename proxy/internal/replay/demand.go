package replay

import (
	"math/bits"
	"slices"
	"unsafe"
)

const (
	// mostKeys is how many of a limit's keys are followed. Past it a sample is, chosen by hash, and scaled up.
	mostKeys = 250_000
	// exactUses is how many of a key's requests in one period are kept apart. Further ones are grouped in hundredths of it.
	exactUses = 256
	// sweepEvery is how many asks pass before idle keys give their memory back.
	sweepEvery = 1 << 18
)

// An ask is what one request wants of one key of a limit. Times are in nanoseconds, and the key is a hash.
type ask struct {
	of              *demands
	key             uint64
	at, lasts       int64
	cost, finalCost int64
	// exact is whether the limit gives each permit back on time, however many it has.
	exact, refused bool
}

func (a ask) size() int { return int(unsafe.Sizeof(a)) }

// demands follows the keys of one limit.
type demands struct {
	keys map[uint64]*demand
	// One key in 2^sampling is followed.
	sampling int
	asks     int64
}

func newDemands() *demands { return &demands{keys: map[uint64]*demand{}} }

func (ds *demands) add(a *ask) {
	if ds.asks++; ds.asks%sweepEvery == 0 {
		for _, d := range ds.keys {
			if d.expire(a.at); len(d.uses) == 0 {
				d.uses = nil
			}
		}
	}
	d := ds.keys[a.key]
	if d == nil && len(ds.keys) >= mostKeys {
		ds.sampling++
		for other := range ds.keys {
			if !ds.samples(other) {
				delete(ds.keys, other)
			}
		}
	}
	if d == nil && ds.samples(a.key) {
		d = new(demand)
		ds.keys[a.key] = d
	}
	if d != nil {
		d.add(a)
	}
}

func (ds *demands) samples(key uint64) bool { return bits.TrailingZeros64(key) >= ds.sampling }

// demand is what a key asks for, whether it is refused or not.
type demand struct {
	// uses are those that still count, by their end.
	uses          []use
	current, peak int64
	refused       bool
}

type use struct{ end, cost int64 }

func (d *demand) expire(now int64) {
	ended := 0
	for ; ended < len(d.uses) && d.uses[ended].end <= now; ended++ {
		d.current -= d.uses[ended].cost
	}
	if ended == len(d.uses) {
		d.uses = d.uses[:0]
	} else {
		d.uses = d.uses[ended:]
	}
}

func (d *demand) add(a *ask) {
	step := max(a.lasts/100, 1)
	if d.peak < exactUses || a.exact {
		d.expire(a.at)
	} else { // A limit this large gives its permits back up to a step late.
		d.expire(a.at - step)
	}
	next, i := use{a.at + a.lasts, a.finalCost}, len(d.uses)
	d.peak, d.refused = max(d.peak, d.current+max(a.cost, next.cost)), d.refused || a.refused
	d.current += next.cost
	for i > 0 && d.uses[i-1].end > next.end {
		i--
	}
	if len(d.uses) >= exactUses && i > 0 && d.uses[i-1].end/step == next.end/step {
		d.uses[i-1] = use{next.end, d.uses[i-1].cost + next.cost}
	} else {
		d.uses = slices.Insert(d.uses, i, next)
	}
}
