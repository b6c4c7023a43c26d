package replay

import (
	"iter"

	"github.com/sluice-proxy/sluice/proxy/internal/engine"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// maxInFlight bounds the bytes of the requests that have yet to end. That is some 30,000 of a usual size.
const maxInFlight = 128 << 20

// player admits each request at its time, and plays the upstream.
type player struct {
	tally    *tally
	upstream message.Fields
	inFlight int // in bytes
}

// playAll yields what the requests ask of their limits' keys.
func (p *player) playAll(requests iter.Seq[*request]) iter.Seq[ask] {
	return func(yield func(ask) bool) {
		for r := range requests {
			r.site.clock.advanceTo(r.Arrived)
			p.tally.noteEntry(r)
			r.ticket.Admit()
			for _, a := range p.tally.noteTicket(r) {
				if !yield(a) {
					return
				}
			}
			p.carryOut(r)
		}
	}
}

// carryOut ends an admitted request, now or after its logged duration.
func (p *player) carryOut(r *request) {
	switch cached := r.ticket.CacheRoute() != nil; {
	case r.ticket.Answer() != nil:
		if r.ticket.Report().Stale {
			p.refresh(r)
		}
	case !cached && !r.endMatters(): // No answer could change anything.
		r.ticket.Allow()
	case !cached && r.Duration > 0 && p.inFlight < maxInFlight:
		p.send(r.ticket)
		p.inFlight += r.size()
		r.site.clock.AfterFunc(r.Duration, func() {
			p.inFlight -= r.size()
			r.answer(r.ticket)
			r.end()
		})
		return
	default: // A fetch ends at once, so the requests that would have shared it are hits.
		p.tally.doubt(endedEarly, !cached && r.Duration > 0)
		p.send(r.ticket)
		if r.answer(r.ticket); r.ticket.Fate() == engine.Erred {
			p.tally.noteServedOnError(r)
		}
	}
	r.end()
}

func (p *player) send(ticket *engine.Ticket) {
	p.upstream = p.upstream[:0]
	ticket.Prepare(&p.upstream)
}

func (p *player) refresh(r *request) {
	ticket := r.site.Refresh(r.forEngine())
	defer ticket.Done()
	if ticket.Answer() == nil {
		p.tally.caches[r.ticket.CacheRoute()].Saved--
		p.send(ticket)
		r.answer(ticket)
	}
}
