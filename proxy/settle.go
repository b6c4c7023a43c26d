package proxy

import "github.com/sluice-proxy/sluice/proxy/internal/cache"

// settle runs once on every path, before the client has the answer. It
// invalidates, then refunds and unlocks.
func (r *request) settle() {
	var written, learnt []cache.Tag
	if r.wrote() {
		learnt = r.answerTags()
		written = append(r.requestTags(), learnt...)
		r.cache.Invalidate(&r.trip, written)
	}
	r.limiter.Refund(&r.trip, &r.claim, r.answer.Status)

	switch body := &r.answer.Body; {
	case r.held != nil && r.workGoesOn():
		r.held.stopRenewing()
		// If the callback has already ended the lock, there is nothing to hold.
		_ = r.holdLock(&r.trip, r.held.token, cache.PackTags(learnt))
	case body.Rest != nil && (r.held != nil || len(written) > 0):
		// An upstream that is still sending may still be working.
		r.tail = newTail(body.Rest, func() {
			r.cache.Invalidate(&r.trip, written)
			r.releaseLock()
		})
		if body.Rest = r.tail; r.held != nil {
			r.tail.outlast = r.held.Lease
		}
	default:
		r.releaseLock()
	}
}

func (r *request) releaseLock() {
	if r.held != nil {
		r.held.stopRenewing()
		_ = r.locker.Release(&r.trip, r.held.token) // it is free either way, or will be
	}
}
