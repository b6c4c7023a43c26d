package policy

import (
	"errors"
	"strings"
	"time"
)

// Cache says which of a route's answers are stored.
type Cache struct {
	TTL  Lifetimes // nil to follow the upstream's headers
	Tags []*Template

	Vary        []string // in lower case; nil for every header that is not known to be harmless
	Shared      bool
	IgnoreQuery []string // names, or prefixes that end in *

	StaleWhileRevalidate, StaleIfError time.Duration

	Override       bool
	StripSetCookie bool
	ClientRefresh  bool
	MaxSize        int64
}

func (c *Cache) fields() []field {
	return []field{
		optional("ttl", "The lifetime for each status that is stored; by default the upstream's headers decide.", &c.TTL, lifetimesKind, unset),
		optional("tags", "The names by which entries are invalidated and purged.", &c.Tags, list(templateKind), unset),
		optional("vary", "The request headers, besides Authorization and Cookie, that tell answers apart.", &c.Vary, list(scalar("Accept", parseVaryName)), unset),
		optional("shared", "Whether to leave Authorization and Cookie out of the key.", &c.Shared, boolKind, "false"),
		optional("ignore_query", "The query parameters that are left out of the key.", &c.IgnoreQuery, list(scalar("utm_*", parseQueryPattern)), unset),
		optional("stale_while_revalidate", "How long an expired entry is served while it is fetched anew.", &c.StaleWhileRevalidate, durationKind(0), "0s"),
		optional("stale_if_error", "How long an expired entry is served when the upstream fails.", &c.StaleIfError, durationKind(0), "0s"),
		optional("override", "Whether to store despite no-store, no-cache and private.", &c.Override, boolKind, "false"),
		optional("strip_set_cookie", "Whether to store an answer that has Set-Cookie, without it.", &c.StripSetCookie, boolKind, "false"),
		optional("client_refresh", "Whether a request's Cache-Control: no-cache fetches and replaces the entry.", &c.ClientRefresh, boolKind, "false"),
		optional("max_size", "The largest body that is stored.", &c.MaxSize, sizeKind(1, 256<<20), "1MiB"),
	}
}

func parseVaryName(text string) (string, error) {
	if strings.Contains(text, "*") {
		return "", errors.New("headers are named in full; leave vary out to have every header count")
	}
	return parseHeaderName(text)
}

func parseQueryPattern(text string) (string, error) {
	if text == "" || strings.ContainsAny(strings.TrimSuffix(text, "*"), "*&= ") {
		return "", errors.New("write a parameter's name, or the start of one and a *")
	}
	return text, nil
}
