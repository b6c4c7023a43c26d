package policy

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// compile builds the tries and checks the rules that span several keys. It also
// runs after other problems, when any value may be missing.
func (d *decoder) compile(p *Policy) {
	p.named = d.files
	for _, file := range d.files {
		p.Files = append(p.Files, file.path)
	}
	d.checkListeners(p)
	limits := map[string]*Limit{}
	for _, server := range p.Servers {
		if server.ProxyProtocol && len(server.TrustedProxies) == 0 {
			d.report(server.proxyProtocolAt, "proxy_protocol needs trusted_proxies: list the balancers that send the header")
		}
		claims := map[claim]Match{}
		for i, route := range server.Routes {
			route.Index = i
			for _, pattern := range route.patterns {
				m := Match{route, pattern}
				d.checkTies(claims, server.patterns.insert(m), m)
				if route.Cache != nil {
					p.cached.insert(m)
				}
			}
			for _, pattern := range route.except {
				route.exceptions.insert(Match{route, pattern})
			}
			route.inherit(p, server)
			if len(route.patterns) > 0 {
				route.Name = route.patterns[0].text
			}
			p.LongestWait = max(p.LongestWait, route.longestWait())
			d.checkRates(limits, route)
			d.checkTemplates(server, route)
		}
	}
}

// inherit fills in what a route's sections leave to the server and to redis.
func (r *Route) inherit(p *Policy, server *Server) {
	if t := r.Timeouts; t != nil {
		*t = Timeouts{cmp.Or(t.Connect, server.Timeouts.Connect), cmp.Or(t.Response, server.Timeouts.Response), cmp.Or(t.Idle, server.Timeouts.Idle)}
	}
	for _, limit := range r.Limits {
		limit.OnFailure = cmp.Or(limit.OnFailure, p.Redis.OnFailure)
	}
	if r.Lock != nil {
		r.Lock.OnFailure = cmp.Or(r.Lock.OnFailure, p.Redis.OnFailure)
	}
}

// exclusiveKeys names the keys that r sets and that only one route can decide.
func (r *Route) exclusiveKeys() (keys []string) {
	for key, set := range map[string]bool{
		"cache": r.Cache != nil, "lock": r.Lock != nil, "upstream": r.Upstream != nil, "timeouts": r.Timeouts != nil, "max_body": r.MaxBody != 0,
	} {
		if set {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// A claim is a route's wish to decide a key for some requests. Patterns overlap
// and are equally specific just when they share an ending and a method, or share
// an ending and name no methods.
type claim struct {
	ending      *ending
	method, key string
}

func (d *decoder) checkTies(claims map[claim]Match, e *ending, m Match) {
	methods := m.Pattern.methods
	if methods == nil {
		methods = []string{""}
	}
	for _, key := range m.Route.exclusiveKeys() {
		for _, method := range methods {
			first, taken := claims[claim{e, method, key}]
			if !taken {
				claims[claim{e, method, key}] = m
			} else if first.Route != m.Route {
				d.report(m.Pattern.position, "%s and %s on line %d are equally specific, and both routes set %s; keep it in one, or narrow a pattern",
					quote(m.Pattern.text), quote(first.Pattern.text), first.Pattern.line, key)
			}
		}
	}
}

func (d *decoder) checkRates(limits map[string]*Limit, route *Route) {
	for _, limit := range route.Limits {
		if limit.Name == "" || limit.Rate == (Rate{}) && limit.Concurrent == 0 {
			continue
		}
		switch first := limits[limit.Name]; {
		case first == nil:
			limits[limit.Name] = limit
		case first.budget() != limit.budget():
			d.report(limit.rateAt, "the limit %q is %s here but %s on line %d; one name is one budget, so use one rate or two names",
				limit.Name, limit.budget(), first.budget(), first.rateAt.line)
		case !first.sameTiers(limit):
			d.report(limit.rateAt, "the limit %q has other tiers on line %d; one name is one budget, so share them with an anchor", limit.Name, first.rateAt.line)
		}
	}
}

func (r *Route) longestWait() (wait time.Duration) {
	for _, limit := range r.Limits {
		wait = max(wait, limit.Wait)
	}
	if r.Lock != nil {
		wait = max(wait, r.Lock.Wait)
	}
	return wait
}

// requestTemplates returns those of r that are rendered before there is an answer.
func (r *Route) requestTemplates() (templates []*Template) {
	for _, limit := range r.Limits {
		templates = append(templates, limit.Key)
		if limit.Tiers != nil {
			templates = append(templates, limit.Tiers.By)
		}
	}
	if r.Cache != nil {
		templates = append(templates, r.Cache.Tags...)
	}
	if r.Lock != nil {
		templates = append(templates, r.Lock.Key)
	}
	return slices.DeleteFunc(templates, func(t *Template) bool { return t == nil })
}

func (d *decoder) checkTemplates(server *Server, route *Route) {
	templates := route.requestTemplates()
	for _, t := range templates {
		if t.Uses(FromCreated) {
			d.report(t.position, "{created} comes from the answer, so it can be used only in invalidate and poll.url")
		}
	}
	if route.Lock != nil && route.Lock.Poll != nil && route.Lock.Poll.URL != nil {
		templates = append(templates, route.Lock.Poll.URL)
	}
	if server.TrustedProxies == nil {
		for _, limit := range route.Limits {
			if limit.Exempt != nil {
				d.report(limit.rateAt, "exempt %s", needsTrustedProxies(server))
			}
		}
	}
	lacking := map[string]*Pattern{} // by parameter; nil when every pattern has it
	for _, t := range append(templates, route.Invalidate...) {
		if t.Uses(FromClientIP) && server.TrustedProxies == nil {
			d.report(t.position, "{client_ip} %s", needsTrustedProxies(server))
		}
		for _, s := range t.slots {
			if s.Source != FromParam {
				continue
			}
			if _, known := lacking[s.Name]; !known {
				lacking[s.Name] = route.patternWithout(s.Name)
			}
			if p := lacking[s.Name]; p != nil {
				d.report(t.position, "{%s} is not a parameter of %s on line %d; %s", s.Name, quote(p.text), p.line, suggest("{"+s.Name+"}", p.variables()))
			}
		}
	}
}

func needsTrustedProxies(server *Server) string {
	return fmt.Sprintf("needs trusted_proxies on the server %q: list the proxies in front of Sluice, such as [private], or write [] if there are none", server.Name)
}

func (r *Route) patternWithout(parameter string) *Pattern {
	for _, p := range r.patterns {
		if p.parameter(parameter) < 0 {
			return p
		}
	}
	return nil
}

// variables lists what a template may use with p.
func (p *Pattern) variables() (names []string) {
	for _, s := range p.steps {
		if s.kind != literalStep {
			names = append(names, "{"+s.text+"}")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(plainSources)) {
		names = append(names, "{"+name+"}")
	}
	return append(names, "{header.Name}", "{query.name}", "{cookie.name}")
}

func (d *decoder) checkListeners(p *Policy) {
	type socket struct {
		host string
		port uint16
	}
	const everyHost, someHost = "", "*"
	owners := map[socket]string{}
	take := func(address, owner string) (rival string) {
		host, port, err := splitListen(address)
		if err != nil || port == 0 {
			return ""
		}
		host = canonicalHost(host)
		if host == everyHost {
			rival = owners[socket{someHost, port}]
		} else if rival = owners[socket{host, port}]; rival == "" {
			rival = owners[socket{everyHost, port}]
		}
		owners[socket{host, port}], owners[socket{someHost, port}] = owner, owner
		return rival
	}
	take(p.Admin.Listen, "admin.listen")
	for _, server := range p.Servers {
		if rival := take(server.Listen, "the server "+quote(server.Name)); rival != "" {
			d.report(server.listenAt, "listen: %s already uses this address; choose another port", rival)
		}
	}
}

// canonicalHost returns one text for each interface, and none for all of them.
func canonicalHost(host string) string {
	addr, err := netip.ParseAddr(host)
	switch {
	case strings.EqualFold(host, "localhost"):
		return "127.0.0.1"
	case err != nil:
		return strings.ToLower(host)
	case addr.IsUnspecified():
		return ""
	}
	return addr.Unmap().String()
}
