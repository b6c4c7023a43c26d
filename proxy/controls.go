package proxy

import (
	"errors"
	"net/http"
	"strings"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/admin"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/lock"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// controls is what the admin listener may do to the proxy. It is an admin.Controls.
type controls struct{ *Proxy }

func (c controls) Ready() bool { return !c.stopping.Load() }

func (c controls) Token() string { return c.policy.Load().Admin.Token }

var (
	errPurgePath  = message.NewProblem(http.StatusBadRequest, "A path to purge starts with / and has no wildcard or dot segment. Use a tag for many paths.")
	errPurgeLater = message.NewProblem(http.StatusServiceUnavailable, "Sluice cannot reach Redis. It will purge when Redis is back.")
	errNotOwner   = message.NewProblem(http.StatusNotFound, "This token does not own a lock.")
	errRedisAway  = message.NewProblem(http.StatusServiceUnavailable, "Sluice cannot reach Redis.")
)

func (c controls) EndLock(secret string) *message.Problem {
	// While Redis is away the release is kept for later, which is as good as done.
	if token, valid := lock.ParseToken(secret); !valid || errors.Is(c.endLock(new(store.Trip), token), lock.ErrNotOwner) {
		return errNotOwner
	}
	return nil
}

func (c controls) RenewLock(secret string) *message.Problem {
	token, valid := lock.ParseToken(secret)
	if !valid {
		return errNotOwner
	}
	switch err := c.renewLock(new(store.Trip), token); {
	case errors.Is(err, lock.ErrNotOwner):
		return errNotOwner
	case err != nil:
		return errRedisAway
	}
	return nil
}

func (c controls) Purge(what admin.Purge) *message.Problem {
	var tags []cache.Tag
	for _, text := range what.Tags {
		tags = append(tags, cache.NamedTag([]byte(policy.NormalizeTag(text))))
	}
	for _, text := range what.Paths {
		var path policy.Path
		text, _, _ = strings.Cut(text, "?")
		if !strings.HasPrefix(text, "/") || strings.HasSuffix(text, "*") || path.Parse([]byte(text)) != nil {
			return errPurgePath
		}
		tags = append(tags, cache.PathTag(&path, nil))
	}
	if what.All {
		tags = c.cache.Everything()
	}
	var trip store.Trip
	if c.cache.Invalidate(&trip, tags); trip.Failed() {
		return errPurgeLater
	}
	return nil
}
