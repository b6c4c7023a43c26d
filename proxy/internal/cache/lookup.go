package cache

import (
	"net/http"
	"strconv"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Request is a request as the cache sees it.
type Request struct {
	*message.Request
	Upstream string
	Scheme   []byte
	// Tags starts with the path's tag.
	Tags []Tag
	// Arrived is when the request came.
	Arrived time.Time
	// Arena and Trip are the request's own.
	Arena *message.Arena
	Trip  *store.Trip
}

// Lookup is one request's dealings with the cache. It can be reused.
type Lookup struct {
	cache   *Cache
	rule    *Rule
	request Request
	keyer   keyer

	key  key
	tags []versioned
	// bypass is why the cache takes no part, if it does not.
	bypass string
	// refreshing is whether the client has asked for the entry to be replaced.
	refreshing bool
	// tagsUntil is how long the tags are known to last.
	tagsUntil time.Time
}

// Ask starts a lookup, and adds its questions to the request's trip.
func (c *Cache) Ask(l *Lookup, rule *Rule, request Request) {
	l.cache, l.rule, l.request, l.bypass, l.tags = c, rule, request, "", l.tags[:0]
	l.refreshing = false
	switch {
	case !request.Is(http.MethodGet) && !request.Is(http.MethodHead):
		l.bypass = "method"
	case len(request.Body.Bytes) > 0 || request.Body.Rest != nil:
		l.bypass = "request-body"
	default:
		l.key = l.keyer.primary(rule, &l.request)
		l.tags = append(l.tags, versioned{tag: c.storage.everything(request.Tags[0])})
		for _, tag := range request.Tags {
			l.tags = append(l.tags, versioned{tag: tag})
		}
		if rule.ClientRefresh {
			l.tags = append(l.tags, versioned{tag: Tag(l.key)})
			l.refreshing = request.Is(http.MethodGet) && request.Fields.Lists("Cache-Control", "no-cache")
		}
		c.storage.readVersions(request.Trip, l.tags)
	}
}

// Serve fills in the answer and reports true on a hit. The trip must have been made.
// After a miss, the caller forwards the request and passes the answer to Fill.
func (l *Lookup) Serve(answer *message.Response) bool {
	for i := range l.tags {
		if !l.tags[i].known {
			l.bypass = "redis-unavailable"
		}
	}
	if l.bypass == "" {
		if e := l.find(); e != nil {
			l.rule.hits.Inc()
			l.answerFrom(e, answer)
			return true
		}
		l.tagsUntil = time.Now().Add(tagLife)
		if !l.cache.storage.makeVersions(l.request.Trip, l.tags, tagLife) {
			l.bypass = "cache-full"
		}
	}
	if l.bypass == "" {
		l.rule.misses.Inc()
	} else {
		l.rule.bypasses.Inc()
	}
	return false
}

// find returns the request's entry, if its tags have not changed.
func (l *Lookup) find() *entry {
	stamp := stampOf(l.tags)
	if stamp == 0 || l.refreshing {
		return nil
	}
	e := l.load(l.key, stamp)
	if e != nil && e.isSignpost() {
		e = l.load(l.keyer.variant(l.key, e.fields, &l.request), stamp)
	}
	return e
}

func (l *Lookup) load(k key, stamp version) *entry {
	if e, found := l.cache.local.GetIfPresent(k); found && e.Stamp == stamp {
		return e
	}
	e := l.cache.storage.get(l.request.Trip, k)
	if e == nil || e.Stamp != stamp {
		return nil
	}
	l.cache.local.Set(k, e)
	return e
}

func (l *Lookup) answerFrom(e *entry, answer *message.Response) {
	arena, resident := l.request.Arena, max(l.request.Arrived.Sub(e.fetched), 0)
	answer.Reset(int(e.Status))
	answer.Fields, answer.Body = append(answer.Fields, e.fields...), message.BodyOf(e.body)
	answer.Fields.Add("Age", arena.Int(int64((e.InitialAge+resident)/time.Second)))
	status := strconv.AppendInt(append(arena.Room(), "sluice; hit; ttl="...), int64((e.FreshFor-resident)/time.Second), 10)
	answer.Fields.Add("Cache-Status", arena.Keep(status))
}
