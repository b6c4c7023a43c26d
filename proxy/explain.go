package proxy

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/netip"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Sample is a request to explain.
type Sample struct {
	Method, Host, Target string
	Header               [][2]string
	Peer                 netip.Addr
	TLS                  bool
}

// Explanation is what a server makes of a request. Keys are as Redis and logs have them.
type Explanation struct {
	Server string `json:"server"`
	Client string `json:"client"`
	// Refused is why the request is refused whatever the counts, if it is.
	Refused     string           `json:"refused,omitempty"`
	Routes      []string         `json:"routes"`
	Upstream    string           `json:"upstream,omitempty"`
	Limits      []ExplainedLimit `json:"limits"`
	Lock        *string          `json:"lock"`
	Cache       *ExplainedCache  `json:"cache"`
	Invalidates []string         `json:"invalidates"`
}

// ExplainedLimit is a limit that counts a request.
type ExplainedLimit struct {
	Name string `json:"name"`
	Rate string `json:"rate"`
	Key  string `json:"key"`
	// Tier is the value that the limit's tiers are looked up by.
	Tier   string `json:"tier,omitempty"`
	DryRun bool   `json:"dry_run"`
}

// ExplainedCache is a request's place in the cache.
type ExplainedCache struct {
	// Bypass is why it has none, if so.
	Bypass  string   `json:"bypass,omitempty"`
	Key     string   `json:"key,omitempty"`
	Headers []string `json:"headers"`
	Tags    []string `json:"tags"`
}

// Explain takes a request through the phases that only read the policy. It uses no network and no file.
func Explain(config *policy.Policy, settings *policy.Server, sample Sample) *Explanation {
	p := assemble(config, nil, newMetrics(), slog.New(slog.DiscardHandler))
	s := &server{proxy: p}
	s.site.Store(p.compile(config, settings, certificates{}))
	in := &message.Request{
		Method: []byte(sample.Method), Host: []byte(sample.Host), Target: []byte(sample.Target), Peer: sample.Peer.Unmap(), TLS: sample.TLS,
	}
	for _, field := range sample.Header {
		in.Fields.AddString(field[0], field[1])
	}
	r := s.begin(in, nil)
	defer r.end()
	r.identifyClient()
	e := &Explanation{Server: settings.Name, Client: r.address.String(), Routes: []string{}, Limits: []ExplainedLimit{}, Invalidates: []string{}}
	if problem := r.match(); problem != nil {
		e.Refused = http.StatusText(problem.Status) + ": " + problem.Error()
	} else {
		r.explain(e)
	}
	return e
}

func (r *request) explain(e *Explanation) {
	keyOf := func(t *policy.Template, m policy.Match) string { return string(t.AppendKey(nil, r.scope(m))) }
	e.Upstream = r.plan.upstream.name
	for _, m := range r.matches {
		e.Routes = append(e.Routes, m.Pattern.String())
		for _, tag := range m.Route.Invalidate {
			switch {
			case r.in.Safe():
			case tag.Uses(policy.FromCreated): // only the answer tells
				e.Invalidates = append(e.Invalidates, tag.String())
			default:
				e.Invalidates = append(e.Invalidates, keyOf(tag, m))
			}
		}
	}
	r.eachLimit(func(rule *limit.Rule, key []byte, m policy.Match) {
		explained := ExplainedLimit{Name: rule.Name, Rate: rule.String(), Key: string(key), DryRun: rule.DryRun}
		if rule.Tiers != nil {
			explained.Tier = keyOf(cmp.Or(rule.Tiers.By, rule.Key), m)
		}
		e.Limits = append(e.Limits, explained)
	})
	if m := r.plan.lock; m.Route != nil && !r.isPreflight() {
		e.Lock = new(keyOf(m.Route.Lock.Key, m))
	}
	if r.askCache(); r.cached {
		e.Cache = &ExplainedCache{Headers: []string{}, Tags: []string{}}
		key, headers, bypass := r.lookup.Key()
		if e.Cache.Bypass = bypass; bypass == "" {
			e.Cache.Key, e.Cache.Headers = key, append(e.Cache.Headers, headers...)
			for _, tag := range r.plan.cache.Route.Cache.Tags {
				e.Cache.Tags = append(e.Cache.Tags, keyOf(tag, r.plan.cache))
			}
		}
	}
}
