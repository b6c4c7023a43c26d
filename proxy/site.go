package proxy

import (
	"crypto/tls"
	"fmt"
	"sync/atomic"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/forward"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/listen"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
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

// TLS implements listen.Handler.
func (s *server) TLS() *tls.Config { return s.site.Load().tls }

// site is one server's part of a policy, made ready for requests. It never
// changes, so a request finishes under the policy that it began with.
type site struct {
	*policy.Server
	policy   *policy.Policy
	tls      *tls.Config
	upstream *upstream
	routes   []route // by policy.Route.Index
	// unrouted counts the requests that match no route.
	unrouted *routeMetrics
}

type route struct {
	limits []*limit.Rule
	cache  *cache.Rule
	// locked is the answer while the route's lock is held.
	locked   *message.Problem
	upstream *upstream
	metrics  *routeMetrics
}

// upstream is a pool of connections, and how to address it.
type upstream struct {
	*forward.Upstream
	// name tells upstreams apart in cache keys.
	name string
	// ownHost is whether it gets its own name as Host instead of the client's.
	ownHost bool
}

func (p *Proxy) compile(config *policy.Policy, settings *policy.Server) (s *site, err error) {
	s = &site{Server: settings, policy: config, routes: make([]route, len(settings.Routes)), unrouted: p.metrics.forRoute(settings.Name, "none")}
	if settings.TLS != nil {
		if s.tls, err = settings.TLS.Config(); err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
		s.tls.NextProtos = listen.Protocols
	}
	upstreamTLS, err := settings.UpstreamTLS.Config()
	if err != nil {
		return nil, fmt.Errorf("upstream_tls: %w", err)
	}
	upstreams := map[string]*upstream{} // routes that name the same URLs share connections
	upstreamFor := func(urls policy.Upstream) *upstream {
		name := fmt.Sprint(urls)
		if upstreams[name] == nil {
			ownHost := settings.HostHeader == "upstream" || settings.HostHeader == "" && urls.Secure()
			upstreams[name] = &upstream{forward.NewUpstream(urls, upstreamTLS), name, ownHost}
		}
		return upstreams[name]
	}
	s.upstream = upstreamFor(settings.Upstream)

	for i, spec := range settings.Routes {
		r := &s.routes[i]
		r.metrics = p.metrics.forRoute(settings.Name, spec.Name)
		for _, l := range spec.Limits {
			r.limits = append(r.limits, p.limiter.Prepare(l, config.LongestWait))
		}
		if spec.Cache != nil {
			r.cache = p.cache.Prepare(settings, spec)
		}
		if spec.Lock != nil {
			r.locked = message.NewProblem(int(spec.Lock.Status), "Another request for this resource is in progress.")
		}
		if spec.Upstream != nil {
			r.upstream = upstreamFor(spec.Upstream)
		}
	}
	return s, nil
}
