package proxy

import (
	"cmp"
	"net/http"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

var errUnchecked = message.NewProblem(http.StatusServiceUnavailable, "Sluice cannot check this request's limits or lock right now.")

// askLimits claims a permit from each limit of each matching route. It reports
// false if the claim is already known to be refused.
func (r *request) askLimits() bool {
	r.eachLimit(func(rule *limit.Rule, key []byte, _ policy.Match) {
		if rule.OnlyMisses {
			r.missPermits.Add(rule, key)
		} else if !r.inBackground {
			r.permits.Add(rule, key)
		}
	})
	return r.limiter.Ask(&r.trip, &r.permits, r.arrived)
}

// eachLimit visits the limits that count the request, each at its tier and with its key.
func (r *request) eachLimit(visit func(rule *limit.Rule, key []byte, m policy.Match)) {
	preflight := r.isPreflight()
	for _, m := range r.matches {
		for _, rule := range r.site.routes[m.Route.Index].limits {
			if rule.Exempt.Contains(r.address) || preflight && (rule.Key.Uses(policy.FromHeader) || rule.Key.Uses(policy.FromCookie)) {
				continue
			}
			r.ipv6Prefix = cmp.Or(rule.IPv6Prefix, r.site.IPv6Prefix)
			key := r.arena.Keep(rule.Key.AppendKey(r.arena.Room(), r.scope(m)))
			visit(r.tierOf(rule, m), key, m)
		}
	}
	r.ipv6Prefix = r.site.IPv6Prefix
}

func (r *request) tierOf(rule *limit.Rule, m policy.Match) *limit.Rule {
	if rule.Tiers == nil {
		return rule
	}
	by := cmp.Or(rule.Tiers.By, rule.Key)
	if tier := rule.Tier(by.AppendPlain(r.arena.Room(), r.scope(m))); tier != nil {
		return tier
	}
	return cmp.Or(rule.Tier(by.AppendKey(r.arena.Room(), r.scope(m))), rule)
}

// applyMissLimits decides the limits that count only what reaches the upstream.
func (r *request) applyMissLimits() {
	if !r.missPermits.Empty() {
		r.limiter.Ask(&r.trip, &r.missPermits, time.Now())
		r.trip.Wait()
		r.applyLimits(&r.missPermits)
	}
}

func (r *request) applyLimits(claim *limit.Claim) {
	verdict := r.limiter.Decide(&r.trip, claim)
	r.waited = r.waited || verdict.Waited
	if verdict.RefusedBy == nil {
		return
	}
	if verdict.Unavailable {
		r.refuse(errUnchecked)
	} else {
		r.refuse(verdict.RefusedBy.Problem)
	}
	r.answer.Fields.Add("Retry-After", r.arena.Int(message.Seconds(verdict.RetryAfter)))
	r.noteRefusal("limit", verdict.RefusedBy.Name, verdict.Key)
}
