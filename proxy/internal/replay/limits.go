package replay

import (
	"fmt"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// limitTally gathers one limit's part of a report.
type limitTally struct {
	Limit
	demands *demands
	refused map[string]*Key
	minutes map[int64]int64
	// counted and refusedAt are the last requests that were counted, since one may have several keys.
	counted, refusedAt int64
}

func newLimitTally(l *policy.Limit) *limitTally {
	t := &limitTally{Limit: Limit{Name: l.Name, Rate: l.Budget()}, demands: newDemands(), refused: map[string]*Key{}, minutes: map[int64]int64{}}
	if l.Burst > 0 {
		t.note("the numbers that leave keys untouched need a burst as large as themselves")
	}
	return t
}

// add takes the limit's decision on the request with this number.
func (l *limitTally) add(number int64, r *request, d limit.Decision) {
	if l.counted != number {
		if l.counted, l.Requests = number, l.Requests+1; d.Delayed {
			l.Delayed++
		}
	}
	if slices.ContainsFunc(d.Rule.FinalCost, func(t *policy.Template) bool { return !r.Tells(t) }) {
		l.note("cost stands for the final_cost of some requests, which only Sluice's log has, and only for those that were answered")
	}
	if !d.Refused {
		return
	}
	if l.refusedAt != number {
		l.refusedAt, l.Refused = number, l.Refused+1
		l.minutes[r.Arrived.Unix()/60]++
	}
	worst := l.refused[message.String(d.Key)]
	if worst == nil {
		keepMost(l.refused, func(k *Key) int64 { return k.Refused })
		worst = &Key{Key: string(d.Key), First: r.Arrived.UTC()}
		l.refused[worst.Key] = worst
	}
	worst.Refused, worst.Last = worst.Refused+1, r.Arrived.UTC()
}

// ask returns what a request asks of the key. It counts for one period, or while it is in flight. One that is refunded counts only until it ends.
func (l *limitTally) ask(r *request, d limit.Decision) ask {
	concurrent, fixed := d.Rule.Concurrent > 0, d.Rule.Algorithm == policy.Fixed
	a := ask{
		of: l.demands, key: xxh3.Hash(d.Key), at: r.Arrived.UnixNano(), lasts: int64(d.Period),
		cost: d.Cost, finalCost: r.finalCost(d), exact: concurrent || fixed, refused: d.Refused,
	}
	if fixed { // It counts until its window ends.
		a.lasts -= a.at % a.lasts
	}
	if concurrent || d.Rule.Refund.Contains(r.status()) && !r.unanswered() {
		a.lasts = int64(max(r.Duration, 0))
	}
	return a
}

func (l *limitTally) conclude() {
	keys := l.demands.keys
	scale, peaks := int64(1)<<l.demands.sampling, make([]int64, 0, len(keys))
	for _, d := range keys {
		if peaks = append(peaks, d.peak); d.refused {
			l.KeysRefused += scale
		}
	}
	l.Keys, l.Worst, l.Peaks = scale*int64(len(peaks)), []Key{}, []Band{}
	if scale > 1 {
		l.KeysRefused = max(l.KeysRefused, int64(len(l.refused)))
		l.note(fmt.Sprintf("there are so many keys that their numbers and peaks are estimated from one in %d", scale))
	}
	for _, name := range mostFirst(l.refused, func(k *Key) int64 { return k.Refused }, listed) {
		if d := keys[xxh3.HashString(name)]; d != nil {
			l.refused[name].Peak = d.peak
		}
		l.Worst = append(l.Worst, *l.refused[name])
	}
	var most int64
	for minute, count := range l.minutes {
		if start := time.Unix(minute*60, 0).UTC(); count > most || count == most && start.Before(l.WorstMinute) {
			most, l.WorstMinute = count, start
		}
	}
	if len(peaks) == 0 {
		return
	}
	slices.Sort(peaks)
	l.Fits99, l.Fits999 = peaks[(len(peaks)*99+99)/100-1], peaks[(len(peaks)*999+999)/1000-1]
	for from, to, rest := int64(1), int64(1), peaks; len(rest) > 0; from, to = to+1, nextRoundNumber(to) {
		inBand, _ := slices.BinarySearch(rest, to+1)
		if rest = rest[inBand:]; inBand > 0 || len(l.Peaks) > 0 {
			l.Peaks = append(l.Peaks, Band{from, to, scale * int64(inBand)})
		}
	}
}

// nextRoundNumber steps through 1, 2, 5, 10, 20, 50 and so on.
func nextRoundNumber(n int64) int64 {
	first := n
	for first >= 10 {
		first /= 10
	}
	if first == 2 {
		return n / 2 * 5
	}
	return n * 2
}
