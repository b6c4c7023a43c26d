package engine

import (
	"cmp"
	"net/netip"
	"time"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/jsonpath"
	"github.com/sluice-proxy/sluice/proxy/internal/jwt"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Request is what a caller gives the engine.
type Request struct {
	// The engine drops the fields that must go no further, so that it sees what the upstream will see.
	*message.Request
	Client Client
	// TraceID is for the log.
	TraceID []byte
	// Recording is nil unless the request comes from a log.
	Recording Recording
}

// Client is the sender of a request.
type Client interface {
	message.Presence
	// Inform sends an interim answer.
	Inform(*message.Response)
}

// NoClient is the Client of a request that nobody waits for.
type NoClient struct{ message.Nobody }

// Inform does nothing.
func (NoClient) Inform(*message.Response) {}

// A plan is what the policy asks for a request: its routes, and the keys of its
// limits, lock and tags. Making one takes nothing and asks no store.
type plan struct {
	findings

	// The rest keeps its memory from request to request.
	arena                     message.Arena
	readings                  policy.Readings
	methods                   [][]byte // the request's own, and those that override it
	matches                   []policy.Match
	renderer                  policy.Renderer
	scratch                   policy.Texts
	permits                   limit.Permits
	bans                      []ban
	requestEdits, answerEdits headerEdits
	edited                    message.Request
	// serverMatch stands in for a route in the templates of the server's own rules.
	serverMatch  policy.Match
	bodyValues   bodyValues
	answerValues jsonpath.Values
	// readTags are those of a cached read. writtenTags are what a write invalidates, as far as the request tells.
	readTags, writtenTags []cache.Tag
}

// findings is the part of a plan that starts out empty.
type findings struct {
	Request
	site    *Site
	arrived time.Time
	// waited is whether the request may have been held: for keys, its body, a limit or a lock.
	waited bool

	address  netip.Addr
	host     []byte // in lower case, without a port
	trailers bool   // whether the client takes them

	forwarding   Forwarding
	upstreamName string
	prefix       *policy.Prefix // nil if none is stripped
	cache        *policy.Match  // nil if no route has one
	lock         plannedLock
	record       plannedRecord
	readOnly     bool

	// These sum up the fields of the same name of all matching routes.
	sources, enforced policy.Sources
	hasFinalCost      bool

	claims *jwt.Claims // nil without a valid token
	// tokenError is why the request lacks the token that it needs, if it does.
	tokenError error
	// bodyToCome is whether keys or the cache wait for a body that has yet to be read.
	bodyToCome, hasBodyValues bool
	// hasKeys is whether the plan got as far as making keys.
	hasKeys bool
	// digest is the hash of a cached query's body.
	digest []byte

	// answerFields and location, the path in its Location, are known once there is an answer.
	answerFields message.Fields
	location     *policy.Readings
}

// planning lists the phases that make a plan. Each may refuse the request.
//
// A value that takes work or can fail, such as a claim or one from the body, is found in
// a phase of its own. makeKeys then only looks values up, through [plan.AddValues].
var planning = [...]func(*plan) *message.Problem{
	(*plan).identifyClient,
	(*plan).checkServerAccess,
	(*plan).matchRoutes,
	(*plan).matchOverrides,
	(*plan).checkRouteAccess,
	(*plan).sumUpRoutes,
	(*plan).verifyToken,
	(*plan).dropSetHeaders,
	(*plan).planBody,
	(*plan).makeKeys,
}

func (p *plan) build(site *Site, request Request, arrived time.Time) *message.Problem {
	p.Request, p.site, p.arrived = request, site, arrived
	p.arena.Reset()
	p.renderer.Reset()
	p.permits.Reset()
	p.requestEdits = p.requestEdits[:0]
	p.matches, p.bans, p.readTags, p.writtenTags = p.matches[:0], p.bans[:0], p.readTags[:0], p.writtenTags[:0]
	for _, phase := range &planning {
		if problem := phase(p); problem != nil {
			return problem
		}
	}
	return nil
}

// sumUpRoutes notes what the matching routes read, so that nothing else is looked for.
func (p *plan) sumUpRoutes() *message.Problem {
	p.sources, p.enforced = p.site.Sources, p.site.Sources
	for i := range p.matches {
		r := p.matches[i].Route
		p.sources, p.enforced, p.hasFinalCost = p.sources|r.Sources, p.enforced|r.Enforced, p.hasFinalCost || r.HasFinalCost
	}
	p.readOnly = p.isReadOnlyPost()
	p.chooseIdempotency()
	p.askForReadableAnswer()
	return nil
}

// makeKeys makes those that can be made now. A request that will get 401 has only the limits that need no token and no body.
func (p *plan) makeKeys() *message.Problem {
	p.hasKeys = true
	return p.makeKeysFor(func(l *policy.Limit) bool {
		if p.tokenError != nil {
			return !l.Sources.Overlaps(policy.OfBody) && !l.Key.Needs(policy.FromJWT)
		}
		return !p.bodyToCome || !l.Sources.Overlaps(policy.OfBody)
	})
}

func (p *plan) makeKeysFor(chosen func(*policy.Limit) bool) *message.Problem {
	if !p.isPartial() {
		if problem := cmp.Or(p.planRecord(), p.planLock(), p.planInvalidation(), p.planRequestHeaders()); problem != nil {
			return problem
		}
	}
	return p.eachLimit(chosen, func(c charge) {
		if rule := p.overridden(c.rule, c.key); rule != nil {
			p.permits.Add(rule, c.key, c.cost)
		}
	})
}

// isPartial reports whether the plan has only some of its limits, and no lock or tags yet.
func (p *plan) isPartial() bool { return p.bodyToCome || p.tokenError != nil }
