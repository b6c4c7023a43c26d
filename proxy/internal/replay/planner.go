package replay

import (
	"cmp"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/bound"
	"github.com/sluice-proxy/sluice/proxy/internal/engine"
)

// planner turns entries into requests that are ready to be admitted.
type planner struct {
	Options
	config  *policy.Policy
	metrics *prometheus.Registry
	// sites is nil until the first entry has told when the log begins.
	sites map[string]*site
	// only is the site for lines that name none, or nil if that is unclear.
	only *site
	// err is why planAll ended early.
	err error
}

type site struct {
	*engine.Site
	// clock is the engine's, which all sites share. Only the player moves it.
	clock *logClock
	// namesHosts is whether a route is for some hosts only.
	namesHosts bool
}

func (p *planner) planAll(entries iter.Seq[*accesslog.Entry]) iter.Seq[*request] {
	return func(yield func(*request) bool) {
		for entry := range entries {
			if p.sites == nil {
				p.start(entry.Arrived)
			}
			s := p.only
			if entry.Own != nil && p.Server == "" {
				s = cmp.Or(p.sites[entry.Own.Server], s)
			}
			if s == nil {
				p.err = fmt.Errorf("the log does not say which server its requests are for; %w", errChooseServer(p.config))
				return
			}
			r := newRequest(s, entry, p.Host)
			if r.ticket = s.Plan(r.forEngine(), entry.Arrived); !yield(r) {
				return
			}
		}
	}
}

func (p *planner) start(at time.Time) {
	if redis := p.config.Redis; !redis.InMemory() { // Memory stands in for Redis, so it gets as much room.
		const bytesPerKey = 128
		p.config.Memory.Cache = max(p.config.Memory.Cache, redis.CacheSize)
		p.config.Memory.LimitKeys = max(p.config.Memory.LimitKeys, (redis.Size-redis.CacheSize)/bytesPerKey)
	}
	clock := newLogClock(at)
	p.sites = map[string]*site{}
	log := slog.New(slog.DiscardHandler)
	e := engine.New(p.config, engine.Environment{Clock: clock, Log: log, Metrics: p.metrics, Alarms: bound.NewAlarms(p.metrics, log)})
	for _, server := range p.config.Servers {
		s := &site{clock: clock, namesHosts: slices.ContainsFunc(server.Routes, (*policy.Route).NamesHosts)}
		leaveOutUnjudged(server)
		server.LimitHeaders, server.ForwardedHeaders = policy.LimitHeaders{}, false // Nobody would read them.
		s.Site = e.Compile(p.config, server, nil)
		p.sites[server.Name] = s
	}
	serving := slices.DeleteFunc(slices.Clone(p.config.Servers), func(s *policy.Server) bool { return s.Redirect })
	if p.only = p.sites[p.Server]; p.only == nil && len(serving) == 1 {
		p.only = p.sites[serving[0].Name]
	}
}

// leaveOutUnjudged takes out what no log can tell, and the waits that only another request's end could finish.
func leaveOutUnjudged(server *policy.Server) {
	server.JWT, server.Decide = nil, ""
	for _, route := range server.Routes {
		route.Idempotency, route.StripPrefix = nil, nil // Logged locations have their prefix already.
		if route.Lock != nil {
			route.Lock.Wait, route.Lock.Poll = 0, nil
		}
		for _, l := range route.Limits {
			if l.Concurrent > 0 {
				l.Wait = 0
			}
			l.NameTiersByKey()
		}
	}
}
