package engine

import (
	"bytes"
	"iter"
	"strconv"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
)

// A Recording stands in for what a logged request no longer has. A limit, lock or invalidation that it cannot tell is left out.
type Recording interface {
	// Tells reports whether the request, or Texts, gives the true value of a template, which may be nil.
	Tells(*policy.Template) bool
	// TellsEnd reports whether it is known when the request ended, which a lock and a concurrent limit need.
	TellsEnd() bool
	// Texts returns what the template gave when the request was logged, or nil. It is as [Ticket.Texts] yields it.
	Texts(*policy.Template) []byte
}

func (p *plan) tells(t *policy.Template) bool { return p.Recording == nil || p.Recording.Tells(t) }

func (p *plan) tellsLimit(l *policy.Limit) bool {
	return p.Recording == nil || p.tells(l.Key) && p.tells(l.Cost) && p.tells(l.TierBy()) && (l.Concurrent == 0 || p.Recording.TellsEnd())
}

func (p *plan) tellsLock(l *policy.Lock) bool {
	return p.Recording == nil || p.tells(l.Key) && p.Recording.TellsEnd()
}

func (p *plan) recorded(t *policy.Template) []byte {
	if p.Recording == nil {
		return nil
	}
	return p.Recording.Texts(t)
}

// number is policy.Renderer.Number, for a recording too.
func (p *plan) number(t *policy.Template, m *policy.Match, roundUp bool) (n int64, found bool, err error) {
	if text := p.recorded(t); text != nil {
		n, err = strconv.ParseInt(string(text), 10, 48)
		return n, err == nil, nil
	}
	return p.renderer.Number(t, p.scope(m), roundUp)
}

// Texts yields what the templates of the request's limits and lock gave, if they read more than a log has.
// Values are hashed as in keys, and several results have spaces between them. A template may come more than once.
func (t *Ticket) Texts() iter.Seq2[*policy.Template, []byte] {
	return func(yield func(*policy.Template, []byte) bool) {
		p, more := &t.plan, t.plan.hasKeys
		emit := func(template *policy.Template, text func() []byte) {
			if sources := template.Sources(); more && sources.Overlaps(policy.OfSecrets) && (p.hasBodyValues || !sources.Overlaps(policy.OfBody)) {
				more = yield(template, text())
			}
		}
		key := func(template *policy.Template, scope policy.Scope) {
			emit(template, func() []byte {
				texts, _ := p.render(template, scope, policy.AsKey, maxKeys)
				return bytes.Join(texts, []byte(" "))
			})
		}
		number := func(template *policy.Template, m *policy.Match, roundUp bool) {
			emit(template, func() []byte {
				if n, found, _ := p.number(template, m, roundUp); found {
					return p.arena.Int(n)
				}
				return nil
			})
		}
		_ = p.eachLimit(func(l *policy.Limit) bool { return p.tokenError == nil || !l.Key.Needs(policy.FromJWT) }, func(c charge) {
			scope := p.limitScope(c.rule, c.match)
			key(c.rule.Key, scope)
			key(c.rule.TierBy(), scope)
			number(c.rule.Cost, c.match, false)
			for i := 0; t.problem == nil && i < len(c.rule.FinalCost); i++ {
				number(c.rule.FinalCost[i], c.match, true)
			}
		})
		if m := p.lock.Match; m != nil {
			key(m.Route.Lock.Key, p.scope(m))
		}
	}
}

// Decisions yields what each limit made of the request.
func (t *Ticket) Decisions() iter.Seq[limit.Decision] { return t.plan.permits.Decisions() }

// Matches returns the routes of all of the request's readings.
func (t *Ticket) Matches() []policy.Match { return t.plan.matches }

// LockRoute returns the route whose lock the request has taken or been refused by, or nil.
func (t *Ticket) LockRoute() *policy.Route {
	if t.lock == nil && t.report.Refusal.Kind != "lock" {
		return nil
	}
	return t.plan.lock.Route
}

// CacheRoute returns the route whose cache has a key for the request, or nil.
func (t *Ticket) CacheRoute() *policy.Route {
	if !t.usesCache || t.lookup.Bypassed() {
		return nil
	}
	return t.plan.cache.Route
}

// CacheKey returns that key, with what the answer's Vary adds to it.
func (t *Ticket) CacheKey() string { return t.lookup.EntryKey() }

// Fate is what became of a request at the upstream, where its own answer does not show that.
type Fate string

// The fates.
const (
	NotSent    Fate = "not_sent"
	Unanswered Fate = "unanswered"
	// Erred means an error, with or without an answer, that a stale entry has stood in for.
	Erred Fate = "erred"
)

// Fate is empty if the upstream gave the request's answer, or was not needed for it.
func (t *Ticket) Fate() Fate {
	switch {
	case t.servedOnError:
		return Erred
	case t.report.Outcome != Failed:
		return ""
	case t.sent:
		return Unanswered
	}
	return NotSent
}

// LocatedPaths returns the cached paths that a write has invalidated because its answer named them.
func (t *Ticket) LocatedPaths() (paths []string) {
	if !t.heard || !t.wrote() {
		return nil
	}
	for _, field := range [...]string{"Location", "Content-Location"} {
		if p := &t.plan; len(p.appendWrittenPath(nil, p.pathIn(t.answer, field))) > 0 {
			paths = append(paths, p.urlIn(t.answer, field).EscapedPath())
		}
	}
	return paths
}

// Unstorable reports whether the answer could not be stored for a reason other than its status.
func (t *Ticket) Unstorable() bool { return t.lookup.Unstorable() }

// OtherMethods returns those that the request says it stands for, if they matter to the policy.
func (t *Ticket) OtherMethods() [][]byte {
	if len(t.plan.matches) == 0 {
		return nil
	}
	return t.plan.methods[1:]
}
