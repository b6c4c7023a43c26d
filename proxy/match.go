package proxy

import (
	"bytes"
	"cmp"
	"net/http"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

var (
	errDotSegment = message.NewProblem(http.StatusBadRequest, "The path has a . or .. segment.")
	errFragment   = message.NewProblem(http.StatusBadRequest, "The request's target has a fragment.")
	errNumber     = message.NewProblem(http.StatusBadRequest, "A number in the path is not a plain decimal integer.")
	errConnect    = message.NewProblem(http.StatusNotImplemented, "Sluice does not support CONNECT.")
)

// plan is what the matching routes ask for where only the most specific one counts.
type plan struct {
	cache, lock policy.Match // without a Route if there is none
	upstream    *upstream
	timeouts    *policy.Timeouts
	maxBody     int64
}

func (r *request) matchRoutes() {
	if problem := r.match(); problem != nil {
		r.refuse(problem)
	}
}

func (r *request) match() *message.Problem {
	in := r.in
	path, _ := in.SplitTarget()
	switch {
	case in.Fault != nil:
		return in.Fault
	case in.Is(http.MethodConnect):
		return errConnect
	case bytes.IndexByte(in.Target, '#') >= 0: // some servers would cut it off, and some not
		return errFragment
	case r.path.Parse(path) != nil:
		return errDotSegment
	}
	var err error
	if r.matches, err = r.site.Match(r.matches, in.Method, r.host, &r.path); err != nil {
		return errNumber
	}
	r.makePlan()
	if in.Body.Length > r.plan.maxBody {
		return message.ErrBodyTooLarge
	}
	return nil
}

func (r *request) makePlan() {
	p := &r.plan
	p.upstream, p.timeouts, p.maxBody = r.site.upstream, &r.site.Timeouts, r.site.MaxBody
	for i := len(r.matches) - 1; i >= 0; i-- { // the most specific comes last, and wins
		m := r.matches[i]
		if m.Route.Cache != nil {
			p.cache = m
		}
		if m.Route.Lock != nil {
			p.lock = m
		}
		p.upstream = cmp.Or(r.site.routes[m.Route.Index].upstream, p.upstream)
		p.timeouts = cmp.Or(m.Route.Timeouts, p.timeouts)
		p.maxBody = cmp.Or(m.Route.MaxBody, p.maxBody)
	}
}

// isPreflight reports whether a browser is asking leave for the real request, without its credentials.
func (r *request) isPreflight() bool {
	return r.in.Is(http.MethodOptions) && r.in.Fields.Has("Origin") && r.in.Fields.Has("Access-Control-Request-Method")
}
