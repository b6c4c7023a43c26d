package limit

import "slices"

// The script has the same numbers, which keep a log under 4 KiB.
const (
	// exactCount is the largest limit that logs each permit's own time.
	exactCount = 256
	// slotsPerPeriod is how finely a larger limit groups its permits.
	slotsPerPeriod = 100
	maxLogEntries  = 360
)

// slidingLog never lets more than count permits fall into one period. Permits
// that share an entry take the time of the latest, which errs toward refusal.
type slidingLog struct {
	used    int64
	entries []logEntry // oldest first
}

type logEntry struct {
	at      micros
	permits int64
}

func (s *slidingLog) delay(o *op, now micros) micros {
	period := o.rule.budget.period
	for len(s.entries) > 0 && s.entries[0].at <= now-period {
		s.used -= s.entries[0].permits
		s.entries = s.entries[1:]
	}
	excess := s.used - o.count
	for _, e := range s.entries {
		if excess < 0 {
			break
		}
		if excess -= e.permits; excess < 0 {
			return e.at + period - now
		}
	}
	return 0
}

func (s *slidingLog) take(o *op, _, at micros) (stamp micros) {
	s.used++
	if n := len(s.entries); n > 0 {
		last := &s.entries[n-1]
		if at = max(at, last.at); shareEntry(o, at, last.at) || n >= maxLogEntries {
			*last = logEntry{at, last.permits + 1}
			return at
		}
	}
	s.entries = append(s.entries, logEntry{at, 1})
	return at
}

func shareEntry(o *op, a, b micros) bool {
	slot := o.rule.budget.period / slotsPerPeriod
	return a == b || o.count > exactCount && a/slot == b/slot
}

func (s *slidingLog) refund(o *op, now micros) {
	i := len(s.entries)
	for i > 0 && s.entries[i-1].at >= o.stamp {
		i--
	}
	if o.stamp <= now-o.rule.budget.period || i == len(s.entries) || !shareEntry(o, o.stamp, s.entries[i].at) {
		return
	}
	s.used--
	if s.entries[i].permits--; s.entries[i].permits == 0 {
		s.entries = slices.Delete(s.entries, i, i+1)
	}
}

func (s *slidingLog) left(o *op, now micros) (remaining int64, reset micros) {
	if len(s.entries) > 0 {
		reset = s.entries[0].at + o.rule.budget.period - now
	}
	return max(o.count-s.used, 0), reset
}

func (s *slidingLog) refilledAt(b *budget) micros {
	if len(s.entries) == 0 {
		return 0
	}
	return s.entries[len(s.entries)-1].at + b.period
}
