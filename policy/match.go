package policy

import (
	"errors"
	"slices"
)

// ErrAmbiguousNumber refuses a segment such as 0x7 or 7.0 where a pattern wants
// an integer. The upstream might read it as 7, past the limits and locks for 7.
var ErrAmbiguousNumber = errors.New("a number in the path is not a plain decimal integer")

// Match is a route that applies to a request, with the most specific of its
// patterns that matched.
type Match struct {
	Route   *Route
	Pattern *Pattern
}

// Match appends every route that applies to a request, once each and most
// specific first. It allocates only to grow dst. The host is in lower case,
// without its port.
func (s *Server) Match(dst []Match, method, host []byte, path *Path) ([]Match, error) {
	start := len(dst)
	s.patterns.walk(host, path, func(m Match) {
		if m.Pattern.allows(method) && !m.Route.excepts(method, host, path) {
			dst = append(dst, m)
		}
	})
	found := dst[start:]
	if isAmbiguous(found, path) {
		return dst[:start], ErrAmbiguousNumber
	}
	kept := found[:0]
	for _, m := range found {
		repeated := len(m.Route.patterns) > 1 && slices.ContainsFunc(kept, func(k Match) bool { return k.Route == m.Route })
		if !repeated && !m.Pattern.hasDoubts(path) {
			kept = append(kept, m)
		}
	}
	return dst[:start+len(kept)], nil
}

func (r *Route) excepts(method, host []byte, path *Path) (excepted bool) {
	if len(r.except) > 0 {
		r.exceptions.walk(host, path, func(m Match) {
			excepted = excepted || m.Pattern.allows(method) && !m.Pattern.hasDoubts(path)
		})
	}
	return excepted
}

// isAmbiguous reports whether a pattern doubts a segment that no matching route
// names outright, as /api/2.0 does beside /api/{id:int}.
func isAmbiguous(found []Match, path *Path) bool {
	for _, m := range found {
		for i := range m.Pattern.steps {
			if m.Pattern.doubts(path, i) && !hasLiteralAt(found, path, i) {
				return true
			}
		}
	}
	return false
}

func hasLiteralAt(found []Match, path *Path, i int) bool {
	return slices.ContainsFunc(found, func(m Match) bool {
		steps := m.Pattern.steps
		return i < len(steps) && steps[i].kind == literalStep && !m.Pattern.hasDoubts(path)
	})
}

// Caches reports whether a route with a cache, on any server, could match path
// with some method and host. If not, a write to path has nothing to invalidate.
func (p *Policy) Caches(path *Path) (cached bool) {
	p.cached.walk(path.segments, func(m Match) {
		cached = cached || !m.Pattern.hasDoubts(path)
	})
	return cached
}
