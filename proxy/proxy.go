// Package proxy serves a policy: it composes the limits, locks, cache and
// forwarding into the phases of a request, which request.go lists in order.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/admin"
	"github.com/sluice-proxy/sluice/proxy/internal/cache"
	"github.com/sluice-proxy/sluice/proxy/internal/limit"
	"github.com/sluice-proxy/sluice/proxy/internal/line"
	"github.com/sluice-proxy/sluice/proxy/internal/listen"
	"github.com/sluice-proxy/sluice/proxy/internal/lock"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Proxy is a running Sluice.
type Proxy struct {
	log     *slog.Logger
	metrics *metrics

	redis   *store.Store // nil when running from memory
	limiter *limit.Limiter
	locker  *lock.Locker
	cache   *cache.Cache

	policy               atomic.Pointer[policy.Policy]
	servers              []*server
	admin                *admin.Server
	stopping             atomic.Bool
	stopped              chan struct{}
	polls, revalidations background
}

// Start serves a policy. Every listener is bound when it returns.
func Start(config *policy.Policy, log *slog.Logger) (_ *Proxy, err error) {
	p := &Proxy{log: log, metrics: newMetrics(), stopped: make(chan struct{})}
	p.policy.Store(config)
	registry := p.metrics.registry
	if !config.Redis.InMemory() {
		if p.redis, err = store.New(config.Redis, log, registry); err != nil {
			return nil, err
		}
	}
	lines := line.New(p.redis, config.Memory.Waiters)
	p.limiter = limit.New(p.redis, lines, int(config.Memory.LimitKeys), registry)
	p.locker = lock.New(p.redis, lines, int(config.Memory.LimitKeys), registry)
	p.locker.Announce.Store(config.LongestWait > 0)
	p.polls, p.revalidations = p.newBackground(maxPolls), p.newBackground(maxRevalidations)
	p.cache = cache.New(p.redis, cache.Sizes{Memory: config.Memory.Cache, Redis: config.Redis.CacheSize}, registry)

	if err := p.listen(config); err != nil {
		return nil, errors.Join(err, p.Shutdown(context.Background()))
	}
	for _, s := range p.servers {
		go s.listener.Serve()
		log.Info("listening", "server", s.Settings().Name, "address", s.listener.Addr().String())
	}
	go p.admin.Serve()
	log.Info("listening", "server", "admin", "address", p.admin.Addr().String())
	return p, nil
}

func (p *Proxy) listen(config *policy.Policy) (err error) {
	for _, settings := range config.Servers {
		s := &server{proxy: p}
		site, err := p.compile(config, settings)
		if err == nil {
			s.site.Store(site)
			s.listener, err = listen.Open(s, p.log)
		}
		if err != nil {
			return fmt.Errorf("server %s: %w", settings.Name, err)
		}
		p.servers = append(p.servers, s)
	}
	if p.admin, err = admin.Open(config.Admin, controls{p}, p.metrics.registry, p.log); err != nil {
		return fmt.Errorf("admin: %w", err)
	}
	return nil
}

// Shutdown stops listening and lets the requests under way finish. When ctx ends it cuts them off.
func (p *Proxy) Shutdown(ctx context.Context) error {
	p.stopping.Store(true)
	errs := make([]error, len(p.servers))
	var draining sync.WaitGroup
	for i, s := range p.servers {
		draining.Go(func() { errs[i] = s.listener.Shutdown(ctx) })
	}
	draining.Wait()
	close(p.stopped)
	// These go last: requests that are draining still free locks.
	if p.admin != nil {
		errs = append(errs, p.admin.Close())
	}
	if p.redis != nil {
		errs = append(errs, p.redis.Close())
	}
	return errors.Join(errs...)
}
