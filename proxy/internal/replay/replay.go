// Package replay runs logged requests through an engine of its own, on the log's time, and reports what a policy would have done.
package replay

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/bound"
	"github.com/sluice-proxy/sluice/proxy/internal/engine"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Options say what a log may not.
type Options struct {
	// Server gets the requests. Without it, Sluice's lines go to the server that they name, and others to the only one.
	Server string
	// Host is for lines that have none.
	Host string
}

type player struct {
	Options
	config *policy.Policy
	clock  *logClock
	sites  map[string]*site
	// only is the site for lines that name none, or nil if that is unclear.
	only     *site
	tally    *tally
	inFlight int

	idle     []*request
	upstream message.Fields
}

type site struct {
	*engine.Site
	// namesHosts is whether a route is for some hosts only.
	namesHosts bool
}

// Run replays the entries, which come in the order of their arrival. It changes the policy, which must have no other use.
func Run(config *policy.Policy, entries iter.Seq[*accesslog.Entry], options Options) (*Report, error) {
	if options.Server != "" && config.Server(options.Server) == nil {
		return nil, errChooseServer(config)
	}
	p := &player{Options: options, config: config, tally: newTally(config)}
	if err := p.playAll(entries); err != nil {
		return nil, err
	}
	return p.tally.report(config), nil
}

func (p *player) playAll(entries iter.Seq[*accesslog.Entry]) error {
	defer p.tally.asks.close()
	for entry := range entries {
		if p.clock == nil {
			p.start(entry.Arrived)
		}
		if err := p.play(entry); err != nil {
			return err
		}
	}
	for p.inFlight > 0 {
		p.clock.advanceTo(time.Unix(0, p.clock.timers[0].due))
	}
	return nil
}

func errChooseServer(config *policy.Policy) error {
	var names []string
	for _, server := range config.Servers {
		names = append(names, server.Name)
	}
	return errors.New("choose a server with --server: " + strings.Join(names, ", "))
}

func (p *player) start(at time.Time) {
	if redis := p.config.Redis; !redis.InMemory() { // Memory stands in for Redis, so it gets as much room.
		const bytesPerKey = 128
		p.config.Memory.Cache = max(p.config.Memory.Cache, redis.CacheSize)
		p.config.Memory.LimitKeys = max(p.config.Memory.LimitKeys, (redis.Size-redis.CacheSize)/bytesPerKey)
	}
	p.clock, p.sites = newLogClock(at), map[string]*site{}
	log, metrics := slog.New(slog.DiscardHandler), prometheus.NewRegistry()
	e := engine.New(p.config, engine.Environment{Clock: p.clock, Log: log, Metrics: metrics, Alarms: bound.NewAlarms(metrics, log)})
	for _, server := range p.config.Servers {
		s := &site{namesHosts: slices.ContainsFunc(server.Routes, (*policy.Route).NamesHosts)}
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
		route.Idempotency = nil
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

func (p *player) play(entry *accesslog.Entry) error {
	s := p.only
	if entry.Own != nil && p.Server == "" {
		s = cmp.Or(p.sites[entry.Own.Server], s)
	}
	if s == nil {
		return fmt.Errorf("the log does not say which server its requests are for; %w", errChooseServer(p.config))
	}
	p.clock.advanceTo(entry.Arrived)
	r := p.newRequest(s, entry)
	p.tally.noteEntry(r)
	r.ticket = s.Admit(r.forEngine())
	p.tally.noteTicket(r)
	switch {
	case r.ticket.Answer() != nil:
		if r.ticket.Report().Stale {
			p.refresh(r)
		}
		p.end(r)
	case r.ticket.CacheRoute() == nil && !r.endMatters(): // No answer could change anything.
		r.ticket.Allow()
		p.end(r)
	case r.ticket.CacheRoute() == nil && entry.Duration > 0:
		p.upstream = p.upstream[:0]
		r.ticket.Prepare(&p.upstream)
		p.inFlight++
		p.clock.AfterFunc(entry.Duration, func() {
			p.inFlight--
			r.answer(r.ticket)
			p.end(r)
		})
	default: // A fetch ends at once, so the requests that would have shared it are hits.
		p.forward(r, r.ticket)
		p.end(r)
	}
	return nil
}

func (p *player) forward(r *request, ticket *engine.Ticket) {
	p.upstream = p.upstream[:0]
	ticket.Prepare(&p.upstream)
	r.answer(ticket)
}

func (p *player) refresh(r *request) {
	ticket := r.site.Refresh(r.forEngine())
	defer ticket.Done()
	if ticket.Answer() == nil {
		p.tally.caches[r.ticket.CacheRoute()].Saved--
		p.forward(r, ticket)
	}
}

func (p *player) end(r *request) {
	r.ticket.Done()
	p.idle = append(p.idle, r)
}
