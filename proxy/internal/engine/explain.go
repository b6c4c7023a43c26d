package engine

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Explanation is what a server makes of a request. Keys are as Redis and logs have them.
type Explanation struct {
	Server string `json:"server"`
	Client string `json:"client"`
	// Refused is why the request is refused whatever the counts, if it is.
	Refused string   `json:"refused,omitempty"`
	Routes  []string `json:"routes"`
	// OtherRoutes are those that only another reading of the request matches.
	OtherRoutes []string `json:"other_routes,omitempty"`
	// Redirect is where the client is sent, on a server with redirect.
	Redirect string `json:"redirect,omitempty"`
	// Target is what the upstream gets, if a prefix is stripped.
	Target string `json:"target,omitempty"`
	// SetHeaders names the request headers that the policy gives a value. The values may be secret.
	SetHeaders []string `json:"set_headers,omitempty"`
	Upstream   string   `json:"upstream,omitempty"`
	// Token is ValidToken, or why the request has no claims. It is empty if the routes have no use for a token.
	Token       string           `json:"token,omitempty"`
	ReadOnly    bool             `json:"read_only,omitempty"`
	Limits      []ExplainedLimit `json:"limits"`
	Idempotency *ExplainedRecord `json:"idempotency,omitempty"`
	Lock        *string          `json:"lock"`
	Cache       *ExplainedCache  `json:"cache"`
	Invalidates []string         `json:"invalidates"`
}

// ValidToken is the Token of a request that has claims.
const ValidToken = "valid"

// ExplainedLimit is a limit that counts a request.
type ExplainedLimit struct {
	Name string `json:"name"`
	Rate string `json:"rate"`
	Key  string `json:"key"`
	// Tier is the value that the limit's tiers are looked up by.
	Tier string `json:"tier,omitempty"`
	Cost int64  `json:"cost"`
	// FinalCost is as the policy has it, since only the answer tells.
	FinalCost string `json:"final_cost,omitempty"`
	DryRun    bool   `json:"dry_run"`
}

// ExplainedRecord is a request's idempotency record.
type ExplainedRecord struct {
	Scope string `json:"scope"`
	Key   string `json:"key"`
	TTL   string `json:"ttl"`
}

// ExplainedCache is a request's place in the cache.
type ExplainedCache struct {
	// Bypass is why it has none, if so.
	Bypass  string   `json:"bypass,omitempty"`
	Key     string   `json:"key,omitempty"`
	Headers []string `json:"headers"`
	// SharedBy is the claims that are in the key in place of the credentials.
	SharedBy string   `json:"shared_by,omitempty"`
	Tags     []string `json:"tags"`
}

// Explain makes a request's plan as Admit does, and describes it. It takes nothing, and sends nothing.
func (s *Site) Explain(request Request) *Explanation {
	phases := []phase{(*Ticket).requireToken}
	if s.Redirect {
		phases = redirecting
	}
	t := s.Plan(request, s.engine.Clock.Now())
	t.run(phases)
	defer t.Done()
	e := &Explanation{Server: s.Name, Client: t.Client().String(), Routes: []string{}, Limits: []ExplainedLimit{}, Invalidates: []string{}}
	if t.problem != nil {
		e.Refused = http.StatusText(t.problem.Status) + ": " + t.problem.Error()
		return e
	}
	if s.Redirect {
		e.Redirect = string(t.answer.Fields.Get("Location"))
		return e
	}
	t.plan.describe(e)
	if t.askCache(false); t.usesCache {
		e.Cache = &ExplainedCache{Headers: []string{}, Tags: []string{}}
		key, headers, bypass := t.lookup.Key()
		if e.Cache.Bypass = bypass; bypass == "" {
			e.Cache.Key, e.Cache.Headers = key, append(e.Cache.Headers, headers...)
			if t.plan.sharedBy() != nil {
				e.Cache.SharedBy = t.plan.cache.Route.Cache.SharedBy.String()
			}
			t.plan.eachCacheTag(policy.AsShownTag, func(texts [][]byte) { e.Cache.Tags = appendTexts(e.Cache.Tags, texts) })
		}
	}
	return e
}

// describe meets no problem in a template, as the plan was made of the same values.
func (p *plan) describe(e *Explanation) {
	e.Upstream, e.ReadOnly = p.upstreamName, p.readOnly
	if p.prefix != nil {
		e.Target = string(p.upstreamTarget())
	}
	var set message.Fields
	p.requestEdits.apply(&set)
	for _, f := range set {
		e.SetHeaders = append(e.SetHeaders, string(f.Name))
	}
	if p.claims != nil {
		e.Token = ValidToken
	} else if p.sources.Has(policy.FromJWT) {
		e.Token = "missing or not valid, so its claims are empty"
	}
	for i := range p.matches {
		m := &p.matches[i]
		if pattern := m.Pattern.String(); m.Reading == 0 {
			e.Routes = append(e.Routes, pattern)
		} else if !m.TagsOnly && !slices.Contains(e.Routes, pattern) {
			e.OtherRoutes = appendNew(e.OtherRoutes, pattern)
		}
	}
	for m, tag := range p.invalidations(false) {
		texts, _ := p.render(tag, p.scope(m), policy.AsShownTag, maxWrittenTags)
		e.Invalidates = appendTexts(e.Invalidates, texts)
	}
	for _, tag := range p.invalidations(true) { // only the answer tells
		e.Invalidates = appendNew(e.Invalidates, tag.String())
	}
	if r := p.record; r.Match != nil {
		e.Idempotency = &ExplainedRecord{string(r.scope), string(r.key), policy.FormatDuration(r.Route.Idempotency.TTL)}
	}
	if p.lock.Match != nil {
		e.Lock = new(string(p.lockKey()))
	}
	_ = p.eachLimit(func(*policy.Limit) bool { return true }, func(c charge) {
		rule, m := c.rule, c.match
		explained := ExplainedLimit{Name: rule.Name, Rate: rule.String(), Key: string(c.key), Cost: c.cost, DryRun: rule.DryRun}
		for _, part := range rule.FinalCost {
			explained.FinalCost = strings.TrimPrefix(explained.FinalCost+" + "+part.String(), " + ")
		}
		if rule.Tiers != nil {
			value, _ := p.render(cmp.Or(rule.Tiers.By, rule.Key), p.limitScope(rule, m), policy.AsKey, 1)
			explained.Tier = string(value[0])
		}
		e.Limits = appendNew(e.Limits, explained)
	})
}

func appendNew[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

func appendTexts(list []string, texts [][]byte) []string {
	for _, text := range texts {
		list = appendNew(list, string(text))
	}
	return list
}
