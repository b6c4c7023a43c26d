package proxy

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

var errLimited = message.NewProblem(http.StatusTooManyRequests, "Too many requests. Retry-After says when to try again.")

// askLimits claims a permit from each limit of each matching route. It reports
// false if the claim is already known to be refused.
func (r *request) askLimits() bool {
	preflight := r.isPreflight()
	for _, m := range r.matches {
		for _, rule := range r.site.routes[m.Route.Index].limits {
			if preflight && (rule.Key.Uses(policy.FromHeader) || rule.Key.Uses(policy.FromCookie)) {
				continue
			}
			r.claim.Add(rule, r.arena.Keep(rule.Key.AppendKey(r.arena.Room(), r.scope(m))))
		}
	}
	return r.limiter.Ask(&r.trip, &r.claim, r.arrived)
}

func (r *request) applyLimits() {
	verdict := r.limiter.Decide(&r.claim)
	if verdict.RefusedBy == nil {
		return
	}
	r.refuse(errLimited)
	r.answer.Fields.Add("Retry-After", r.arena.Int(message.Seconds(verdict.RetryAfter)))
	r.logRefusal("limit", verdict.RefusedBy.Name, verdict.Key)
}

func (r *request) logRefusal(kind, name string, key []byte) {
	if r.log.Enabled(context.Background(), slog.LevelDebug) {
		r.log.Debug("request refused", "trace_id", string(r.trace.ID), "status", r.answer.Status,
			"client", r.address.String(), kind, name, "key", string(key))
	}
}
