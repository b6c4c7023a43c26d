package proxy

import (
	"sync/atomic"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/forward"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/listen"
)

// server is one listener and the site that it serves now. It is a listen.Handler.
type server struct {
	proxy    *Proxy
	listener *listen.Listener
	site     atomic.Pointer[site]

	// hinted is whether the log has had its hint about trusted_proxies.
	hinted atomic.Bool
}

// Settings implements listen.Handler.
func (s *server) Settings() *policy.Server { return s.site.Load().Server }

// site is one server's part of a policy, made ready for requests. It never
// changes, so a request finishes under the policy that it began with.
type site struct {
	*policy.Server
	policy   *policy.Policy
	upstream *forward.Upstream
	routes   []route // by policy.Route.Index
	// unrouted counts the requests that match no route.
	unrouted *routeMetrics
}

type route struct {
	limits  []*limit.Rule
	cache   *cache.Rule
	metrics *routeMetrics
}

func (p *Proxy) compile(config *policy.Policy, settings *policy.Server) *site {
	s := &site{
		Server:   settings,
		policy:   config,
		upstream: forward.NewUpstream(settings.Upstream),
		routes:   make([]route, len(settings.Routes)),
		unrouted: p.metrics.forRoute(settings.Name, "none"),
	}
	for i, spec := range settings.Routes {
		r := &s.routes[i]
		r.metrics = p.metrics.forRoute(settings.Name, spec.Name)
		for _, l := range spec.Limits {
			r.limits = append(r.limits, p.limiter.Prepare(l))
		}
		if spec.Cache != nil {
			r.cache = p.cache.Prepare(settings, spec)
		}
	}
	return s
}
