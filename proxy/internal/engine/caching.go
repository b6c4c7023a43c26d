package engine

import (
	"net/http"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/clientip"
)

// askCache adds the cache's first queries to the batch.
func (t *Ticket) askCache(background bool) {
	p := &t.plan
	if t.usesCache = p.cache != nil && p.forwarding.Upgrade == nil; !t.usesCache {
		return
	}
	p.readTags = cache.AppendPathTags(p.readTags[:0], p.site.Policy, &p.readings, &p.scratch)
	bypass := p.eachCacheTag(policy.AsTag, func(texts [][]byte) { p.readTags = cache.AppendNamedTags(p.readTags, texts...) })
	timeouts, prefix := p.forwarding.Timeouts, ""
	if p.prefix != nil {
		prefix = p.prefix.Text
	}
	t.engine.Cache.Ask(&t.lookup, p.site.rulesOf(p.cache).cache, cache.Request{
		Request: p.editedRequest(), Upstream: p.upstreamName, StrippedPrefix: prefix, Scheme: clientip.Scheme(p.Request.Request),
		Client: p.address, Tags: p.readTags, Bypass: bypass,
		Query: p.isQuery(), Digest: p.digest, Claims: p.sharedBy(),
		Arrived: p.arrived, Patience: timeouts.Connect + timeouts.Response, GatherTime: timeouts.Response,
		Background: background, Presence: p.Client, Arena: &p.arena, Batch: &t.batch,
	})
}

// sharedBy returns the claims by which the request shares entries, or nil if one is missing or repeated.
func (p *plan) sharedBy() []byte {
	template := p.cache.Route.Cache.SharedBy
	if template == nil {
		return nil
	}
	texts, problem := p.render(template, p.scope(p.cache), policy.AsLock, 1)
	if problem != nil || p.renderer.Unfilled != 0 {
		return nil
	}
	return texts[0]
}

// mayUseCache reports whether the request is a read on a cached route.
func (t *Ticket) mayUseCache() bool { return t.plan.cache != nil && !t.plan.writes() }

func (t *Ticket) serveFromCache() {
	if t.plan.cache == nil || t.plan.forwarding.Upgrade != nil {
		return
	}
	now := t.plan.arrived
	if t.plan.waited || !t.usesCache { // A write may have been answered meanwhile.
		t.askCache(false)
		t.batch.Wait()
		now = t.engine.Clock.Now()
	}
	t.serve(now)
}

// skipIfFresh ends a refresh that another request has made needless.
func (t *Ticket) skipIfFresh() {
	t.askCache(true)
	t.batch.Wait()
	t.own.Reset(http.StatusNoContent) // A ticket ends only with an answer, and nobody will read this one.
	t.serve(t.plan.arrived)
}

func (t *Ticket) serve(now time.Time) {
	switch result := t.lookup.Serve(&t.own, now); result {
	case cache.Miss:
	case cache.Hit, cache.Stale:
		t.answer, t.report.Outcome, t.report.Stale = &t.own, Cached, result == cache.Stale
	default:
		t.abandon()
	}
}

// eachCacheTag visits a read's tags: in each reading, those of the most specific
// route with a cache. If it cannot make them all, it says why the read is not cached.
func (p *plan) eachCacheTag(form policy.Form, visit func(texts [][]byte)) (bypass string) {
	decided := -1
	for i := range p.matches {
		m := &p.matches[i]
		if m.Route.Cache == nil || m.Reading == decided {
			continue
		}
		decided = m.Reading
		for _, template := range m.Route.Cache.Tags {
			switch texts, problem := p.render(template, p.scope(m), form, maxKeys); problem {
			case nil:
				visit(texts)
			case errRepeated:
				return "too-many-tags"
			default:
				return "ambiguous-number"
			}
		}
	}
	return ""
}

// serveStaleOnError puts an expired entry in place of an error, where the route allows.
func (t *Ticket) serveStaleOnError() {
	if t.report.Outcome != Cached && t.lookup.ServeOnError(&t.own, t.answer.Status) {
		t.answer, t.problem, t.report.Outcome, t.servedOnError = &t.own, nil, Cached, true
	}
}
