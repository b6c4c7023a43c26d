package engine

import (
	"bytes"
	"io"
	"net/http"
	"slices"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/params"
)

// maxOverrides is how many other methods a request may name. A real one names one.
const maxOverrides = 4

var errOverrides = message.NewProblem(http.StatusBadRequest, "The request names too many methods.")

// matchOverrides adds the routes of the methods that a POST says it stands for.
func (p *plan) matchOverrides() *message.Problem {
	if string(p.methods[0]) != http.MethodPost || !p.site.ProtectsOtherMethods(p.methods[0], p.host, &p.readings) {
		return nil
	}
	if problem := p.readStartOfForm(); problem != nil {
		return problem
	}
	p.scratch.Reset()
	params.Overrides(&p.scratch, p.Request.Request)
	for _, list := range p.scratch.All() {
		for name := range bytes.SplitSeq(list, []byte(",")) {
			method := policy.KnownMethod(bytes.TrimSpace(name))
			if method != nil && !slices.ContainsFunc(p.methods, func(m []byte) bool { return bytes.Equal(m, method) }) {
				p.methods = append(p.methods, method)
			}
		}
	}
	switch {
	case len(p.methods) == 1:
		return nil
	case len(p.methods) > 1+maxOverrides:
		return errOverrides
	}
	return p.findRoutes()
}

// isReadOnlyPost reports whether the request is a POST that changes nothing in any of its readings.
// Within a reading, the most specific route that sets read_only or invalidates decides.
func (p *plan) isReadOnlyPost() (readOnly bool) {
	if len(p.methods) > 1 || !p.Is(http.MethodPost) {
		return false
	}
	decided := -1
	for i := range p.matches {
		switch m := &p.matches[i]; {
		case m.Reading == decided:
		case m.Route.ReadOnly == policy.Yes:
			decided, readOnly = m.Reading, readOnly || m.Reading == 0
		case m.Route.ReadOnly == policy.No, len(m.Route.Invalidate) > 0:
			return false
		}
	}
	return readOnly
}

// writes reports whether the request may change something.
func (p *plan) writes() bool { return !p.Safe() && !p.readOnly }

// readStartOfForm buffers the start of a streamed form. The upstream still gets every byte.
func (p *plan) readStartOfForm() *message.Problem {
	body := &p.Body
	if body.Rest == nil || !params.MayOverrideInBody(p.Fields) {
		return nil
	}
	p.InviteBody()
	start, err := io.ReadAll(io.LimitReader(body.Rest, min(params.OverrideSearch, p.forwarding.MaxBody+1)))
	if err != nil {
		return bodyProblem(err)
	}
	// What is left of max_body bounds the rest of the stream.
	if body.Bytes, p.forwarding.MaxBody = start, p.forwarding.MaxBody-int64(len(start)); p.forwarding.MaxBody < 0 {
		return message.ErrBodyTooLarge
	}
	return nil
}

// InviteBody tells a client that holds its body back to send it.
func (p *plan) InviteBody() {
	if p.AwaitsContinue {
		p.AwaitsContinue = false
		p.Client.Inform(&message.Response{Status: http.StatusContinue})
	}
}
