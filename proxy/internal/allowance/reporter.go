package allowance

import (
	"bytes"
	"hash/maphash"
	"time"
)

const (
	// A report costs Redis as much as some twenty permits, so it waits for latestReport unless a key's allowance has run out.
	earliestReport, latestReport = 25 * time.Millisecond, 100 * time.Millisecond
	// Each request pays for one report, and so adds latestReport to the lease's credit. It is asked for once that reaches
	// leastCredit, and given back when none is left. With less traffic, its reports would cost Redis more than the requests do.
	leastCredit, mostCredit = 350 * time.Millisecond, 500 * time.Millisecond
	// askAgainAfter is the wait after Redis has had no allowance to give.
	askAgainAfter = time.Second
)

func (l *Lease) noteRequest(now time.Duration) {
	l.paidUntil = min(max(l.paidUntil, now)+latestReport, now+mostCredit)
	if !l.reporting && l.paidUntil >= now+leastCredit && now >= l.askAfter {
		l.reporting = l.set.startReporter(l.keepReporting)
	}
}

// keepReporting sends one report at a time, until the allowance has been given back.
func (l *Lease) keepReporting() {
	defer l.stopReporting()
	for wanted := true; ; {
		report := l.cut(wanted)
		renewed, delivered := l.deliver(report)
		if !delivered || report.allowance == 0 {
			return
		}
		// If the lease was not renewed, the report that gives it up follows at once, since requests may be held for it.
		if wanted = renewed; wanted {
			l.awaitNextReport()
		}
	}
}

func (l *Lease) awaitNextReport() {
	for range latestReport / earliestReport {
		if !l.pause(earliestReport, l.wakeUp) || l.ranOut.Load() {
			return
		}
	}
}

// pause reports whether it lasted the whole time.
func (l *Lease) pause(d time.Duration, wakeUp <-chan struct{}) bool {
	timer := l.set.clock.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.Chan():
		return true
	case <-wakeUp:
	case <-l.set.closing.Done():
	}
	return false
}

// cut makes a report of all the pending permits. One that gives the allowance back ends the lease first.
func (l *Lease) cut(wanted bool) *Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.wakeUp:
	default:
	}
	l.ranOut.Store(false)
	now := l.set.now()
	l.sent, l.pending, l.serial = l.pending, l.sent, l.serial+1
	r := l.sent
	r.id, r.serial, r.allowance, r.version = l.id, l.serial, l.size, l.version
	if !wanted || now >= l.paidUntil || l.set.closed() {
		r.allowance, l.until = 0, 0
	}
	r.quiet = now >= l.until
	return r
}

// deliver sends a report until Redis has it. It gives up when the replica stops, or the permits no longer count.
func (l *Lease) deliver(report *Report) (renewed, delivered bool) {
	for first := l.set.now(); ; l.pause(latestReport, nil) {
		sentAt, last := l.set.now(), l.set.closed()
		if reply, answered := report.readReply(l.send(report)); answered {
			l.accept(&reply, sentAt)
			return reply.renewed, true
		}
		if l.noteFailure(); last || sentAt-first > leaseTime+l.estimates.period {
			return false, false
		}
	}
}

// accept frees the reported permits and learns the hot keys in one step, so that none is spent again on a key that has become hot.
func (l *Lease) accept(reply *reply, sentAt time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.attempted.Broadcast()
	now := l.set.now()
	for i, key := range l.sent.keys {
		if usage := reply.usage(i); usage.Used > 0 {
			usage.Used += l.pending.count(key.hash)
			l.estimates.correct(key.hash, usage, sentAt, now)
		}
	}
	if !reply.renewed && l.sent.allowance > 0 {
		l.askAfter = now + askAgainAfter
		l.declined.Inc()
	}
	l.sent.clear()
	if l.until, l.failing = 0, false; !reply.renewed {
		return
	}
	l.until, l.offset = sentAt+leaseTime, time.Duration(reply.now)*time.Microsecond-sentAt
	if reply.version != l.version {
		l.learnHot(reply.hot)
		if l.version = reply.version; reply.holding {
			l.Hurry() // The next report tells Redis that this replica knows.
		}
	}
}

// learnHot reads the lines of a hot list. A whole one starts with a line break.
func (l *Lease) learnHot(list []byte) {
	if bytes.HasPrefix(list, []byte("\n")) {
		clear(l.hot)
	}
	for line := range bytes.SplitSeq(list, []byte("\n")) {
		if _, key, found := bytes.Cut(line, []byte("\t")); found {
			l.hot[maphash.Bytes(l.seed, key)] = struct{}{}
		}
	}
}

func (l *Lease) noteFailure() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.until, l.failing = 0, true
	l.attempted.Broadcast()
}

func (l *Lease) stopReporting() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reporting = false
	l.pending.clear()
	l.sent.clear()
	l.attempted.Broadcast()
}
