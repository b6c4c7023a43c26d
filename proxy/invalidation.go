package proxy

import (
	"net/http"
	"net/url"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
)

// wrote reports whether the request may have changed something.
func (r *request) wrote() bool {
	refused := r.heard && r.answer.Status >= http.StatusBadRequest && r.answer.Status < http.StatusInternalServerError
	return r.sent && !refused && !r.in.Safe()
}

// requestTags returns what a write invalidates, as far as the request tells.
func (r *request) requestTags() []cache.Tag {
	if r.in.Safe() {
		return nil
	}
	return r.appendPathTag(r.routeTags(false), &r.path)
}

// answerTags returns what else a write invalidates, going by its answer.
func (r *request) answerTags() []cache.Tag {
	if r.in.Safe() || !r.heard {
		return nil
	}
	tags := r.appendPathTag(r.routeTags(true), r.pathIn("Location"))
	return r.appendPathTag(tags, r.pathIn("Content-Location"))
}

func (r *request) routeTags(fromAnswer bool) (tags []cache.Tag) {
	for _, m := range r.matches {
		for _, template := range m.Route.Invalidate {
			if template.Uses(policy.FromCreated) == fromAnswer {
				tags = append(tags, r.tag(template, m))
			}
		}
	}
	return tags
}

// appendPathTag leaves out a path that no route caches, so that a write to it costs no round trip.
func (r *request) appendPathTag(tags []cache.Tag, path *policy.Path) []cache.Tag {
	if path == nil || !r.site.policy.Caches(path) {
		return tags
	}
	return append(tags, cache.PathTag(path, r.arena.Room()))
}

// urlIn returns the URL in a field of the answer, resolved against the request's, or nil.
func (r *request) urlIn(field string) *url.URL {
	text := r.answer.Fields.Get(field)
	if len(text) == 0 {
		return nil
	}
	base, err := url.ParseRequestURI(string(r.in.Target))
	if err != nil {
		base = &url.URL{Path: "/"}
	}
	resolved, _ := base.Parse(string(text))
	return resolved
}

func (r *request) pathIn(field string) *policy.Path {
	resolved := r.urlIn(field)
	if resolved == nil {
		return nil
	}
	path := new(policy.Path)
	if path.Parse([]byte(resolved.EscapedPath())) != nil {
		return nil
	}
	return path
}
