package idempotency

import (
	"crypto/sha256"
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/budget"
	"github.com/sluice-proxy/sluice/proxy/internal/heartbeat"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
	"github.com/sluice-proxy/sluice/proxy/internal/waitqueue"
)

// Request is a request as its record sees it.
type Request struct {
	*message.Request
	// Methods are the request's own and those that override it, and Host has no port.
	Methods    [][]byte
	Host       []byte
	Scope, Key []byte
	Arrived    time.Time
	// MaxBody bounds what is still to be read of the body, and Inviter is called before any of that is.
	MaxBody int64
	Inviter interface{ InviteBody() }
	Client  message.Presence
}

// Attempt is one request's use of its key. The calls are Ask and Decide. After First there follows either Release,
// or Finish with BeginAnswer and Write before it if an answer came. Close is last, and Ask may then use it again.
type Attempt struct {
	progress

	// The rest keeps its memory from request to request.
	renewals heartbeat.Heartbeat[reservation]
	write    write
	// answer is the encoded answer so far.
	answer []byte
}

// progress is the part of an attempt that starts out empty.
type progress struct {
	reservation
	records *Records
	request Request
	// record is the pending one that reserves the key, and at last the one that replaces it.
	record record

	// asked is whether the reservation has an outcome that has yet to be read: the record in its way, or an error.
	asked bool
	found *record
	err   error
	// holds is whether the pending record may have been written, and has yet to be replaced or deleted.
	holds  bool
	upload *hashingStream

	// heard is whether the answer's head has come, and keeps whether the answer can still be kept.
	heard, keeps bool
	answerRoom   int64
	// charged is what the attempt holds of the budget for bodies.
	charged int64
}

// reservation names a pending record. It refers to nothing of its request, so a renewal may outlast that.
type reservation struct {
	storage storage
	rule    *Rule
	id      id
	owner   owner
}

// Beat implements heartbeat.Task.
func (r reservation) Beat() bool {
	r.storage.renew(&store.Batch{Background: true}, r)
	return true
}

// Ask begins an attempt, and adds its key's reservation to the batch.
func (r *Records) Ask(a *Attempt, batch *store.Batch, rule *Rule, request Request) {
	a.progress = progress{reservation: reservation{rule: rule, id: idOf(request.Scope, request.Key), owner: newOwner()}, records: r, request: request}
	a.record.state, a.record.owner = pending, a.owner
	a.record.request.head = hashOf(append(append(make([][]byte, 0, 4), namedHost(request.Host), request.Target), request.Methods...)...)
	if body := &request.Body; body.Rest == nil {
		sum := sha256.Sum256(body.Bytes)
		a.record.request.setBody(sum[:], int64(len(body.Bytes)), true)
	}
	a.reserve(batch)
}

// namedHost leaves out an address, which only tells replicas apart.
func namedHost(host []byte) []byte {
	if len(host) > 0 && (host[0] == '[' || host[len(host)-1] <= '9') {
		if _, err := netip.ParseAddr(strings.Trim(message.String(host), "[]")); err == nil {
			return nil
		}
	}
	return host
}

func (a *Attempt) reserve(batch *store.Batch) {
	if a.records.local.has(a.id) { // It may have been used while Redis was away.
		a.reserveIn(a.records.local, batch)
	} else {
		a.reserveIn(a.records.shared, batch)
	}
}

func (a *Attempt) reserveIn(s storage, batch *store.Batch) {
	a.storage, a.asked, a.found, a.err = s, true, nil, ErrUnavailable
	s.reserve(batch, a)
}

// reserved returns the record that was in the reservation's way, if one was.
func (a *Attempt) reserved(batch *store.Batch) (found *record, err error) {
	batch.Wait()
	a.asked, a.holds = false, a.found == nil && (a.err == nil || errors.Is(a.err, errUncertain))
	return a.found, a.err
}

// Result is what a key's record makes of a request.
type Result uint8

// The results. The request is forwarded after First and Unchecked.
const (
	First Result = iota
	Unchecked
	Replayed
	InFlight
	Mismatch
	Unknown
	NotKept
	// Unreadable means that the answer has an encoding that the repeat does not accept.
	Unreadable
	Full
	Unavailable
	// Broken means that the repeat's body could not be read.
	Broken
	resultCount
)

var resultNames = [resultCount]string{
	"first", "unchecked", "replayed", "in_flight", "mismatch", "unknown", "not_kept", "unreadable", "full", "unavailable", "broken",
}

func (r Result) String() string { return resultNames[r] }

// A repeat that waits looks at the record after each of these times, which double up to the last.
const firstLook, latestLook = 10 * time.Millisecond, 200 * time.Millisecond

// Decide sends the batch, and may wait for a request in flight. For Replayed it fills in the answer.
func (a *Attempt) Decide(batch *store.Batch, answer *message.Response) (result Result, waited bool) {
	result = a.judge(batch, answer)
	if waited = result == InFlight && a.rule.Wait > 0; waited {
		a.records.queues.For("idempotency "+a.rule.name).Poll(a.request.Client, waitqueue.Backoff{First: firstLook, Longest: latestLook, Total: a.rule.Wait}, func() bool {
			a.reserve(batch)
			result = a.judge(batch, answer)
			return result != InFlight
		})
	}
	if a.rule.results[result].Inc(); a.holds && result <= Unchecked {
		a.hold()
	}
	return result, waited
}

func (a *Attempt) judge(batch *store.Batch, answer *message.Response) Result {
	found, err := a.reserved(batch)
	if errors.Is(err, errFull) {
		a.rule.fullWarnings.Do(func() {
			a.records.log.Warn("a route or one of its scopes has no room for more idempotency records; raise redis.size or memory.idempotency, or shorten ttl", "route", a.rule.name)
		})
	}
	if err != nil && a.rule.OnFailure == policy.Local && a.storage != a.records.local {
		a.Release(batch)
		a.reserveIn(a.records.local, batch)
		found, err = a.reserved(batch)
	}
	switch {
	case found != nil:
		return a.judgeRepeat(batch, found, answer)
	case err == nil:
		return First
	case a.rule.OnFailure == policy.Allow:
		return Unchecked
	case errors.Is(err, errFull):
		return Full
	}
	return Unavailable
}

func (a *Attempt) judgeRepeat(batch *store.Batch, first *record, answer *message.Response) Result {
	switch same, err := a.repeats(first); {
	case err != nil:
		return Broken
	case !same:
		return Mismatch
	case first.state == pending:
		return InFlight
	case first.state == notKept:
		return NotKept
	case first.state != answered:
		return Unknown
	}
	encoded := first.answer
	if encoded == nil {
		var err error
		if !a.charge(first.answerSize) {
			return Unavailable
		}
		if encoded, err = a.storage.fetchAnswer(batch, a.id); err != nil {
			return Unavailable
		}
	}
	switch {
	case int64(len(encoded)) != first.answerSize || !decodeAnswer(answer, encoded):
		return NotKept
	case !makeReadable(answer, a.request.Fields):
		return Unreadable
	}
	answer.Fields.Set("Idempotent-Replayed", message.Bytes("true"))
	return Replayed
}

func (a *Attempt) repeats(first *record) (bool, error) {
	own, theirs := &a.record.request, &first.request
	switch {
	case own.head != theirs.head:
		return false, nil
	case own.whole && theirs.whole:
		return *own == *theirs, nil
	case first.state == pending: // The body may yet have to be forwarded, so it is not read.
		return true, nil
	}
	a.request.Inviter.InviteBody()
	return theirs.matchesBody(&a.request.Body)
}

func (a *Attempt) hold() {
	if a.request.Body.Rest != nil {
		a.upload = hashWhileSending(&a.request.Body)
	}
	a.renewals.Start(a.records.clock, lease/3, a.reservation)
}

func (a *Attempt) charge(bytes int64) bool {
	fits := a.records.bodies.Take(bytes)
	if fits {
		a.charged += bytes
	}
	return fits
}

// Holds reports whether the attempt has reserved its key, and has yet to release it or finish. It may be nil, as for Release and Close.
func (a *Attempt) Holds() bool { return a != nil && a.holds }

// Uploading reports whether the upstream has yet to get some of the request's body. Finish would cut that off.
func (a *Attempt) Uploading() bool { return a.upload != nil && !a.upload.ended.Load() }

// Release leaves the key unused. It must be called only if the upstream has not acted on the request.
func (a *Attempt) Release(batch *store.Batch) {
	if a != nil && a.asked { // A limit has refused the request before its reservation was looked at.
		_, _ = a.reserved(batch)
	}
	if a.Holds() {
		a.stop()
		a.storage.release(batch, a.reservation)
	}
}

// BeginAnswer takes the head of the upstream's answer.
func (a *Attempt) BeginAnswer(answer *message.Response) {
	a.heard, a.keeps, a.answerRoom = true, true, a.rule.MaxSize
	a.answer = appendAnswerHead(a.answer[:0], answer)
}

// Write takes the next bytes of an answer that is passed on as it comes. Past a small size they need room in the budget.
func (a *Attempt) Write(p []byte) {
	if a.keeps && len(a.answer)+len(p) > budget.SmallBody && !a.charge(int64(len(p))) {
		a.Discard()
	}
	a.keep(p)
}

func (a *Attempt) keep(p []byte) {
	if a.answerRoom -= int64(len(p)); a.answerRoom < 0 {
		a.Discard()
	} else if a.keeps {
		a.answer = append(a.answer, p...)
	}
}

// Discard gives up keeping the answer.
func (a *Attempt) Discard() { a.keeps, a.answer = false, nil }

// Finish records the outcome. last is the rest of the answer's body, and broken is whether that broke off.
func (a *Attempt) Finish(batch *store.Batch, last []byte, broken bool) {
	final, unsent := &a.record, a.request.MaxBody
	switch a.keep(last); {
	case !a.heard || broken:
		final.state, unsent = unknown, 0
	case !a.keeps:
		final.state = notKept
	default:
		final.state, final.answer, final.answerSize = answered, a.answer, int64(len(a.answer))
	}
	if a.upload != nil {
		a.upload.complete(&final.request, unsent)
	}
	a.stop()
	a.storage.finish(batch, a)
	a.Close()
}

func (a *Attempt) stop() {
	if a.holds {
		a.holds = false
		a.renewals.Stop()
	}
}

// Close gives back the attempt's memory. If a panic has kept it from finishing, its outcome becomes unknown with its lease.
func (a *Attempt) Close() {
	if a == nil {
		return
	}
	a.stop()
	if a.charged > 0 {
		a.records.bodies.Release(a.charged)
	}
	a.progress = progress{}
	if cap(a.answer) > largestReused {
		a.answer, a.write.value = nil, nil
	}
}
