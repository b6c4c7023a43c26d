package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice-proxy/sluice/internal/testcert"
)

const (
	warmUp = time.Second
	tmpfs  = "/dev/shm" // keeps nginx's cache files in memory
)

// trial is one peer under one scenario, once. The templates read its exported fields.
type trial struct {
	Scenario                      scenario
	Dir                           string
	Proxy, Admin, Upstream, Redis netip.AddrPort

	peer                   peer
	round                  int
	machine                machine
	proxy, upstream, redis *server
	statusReads            int
	client                 *http.Transport
	idle                   []net.Conn
}

func (t *trial) run(ctx context.Context, opts options) (m measurement, err error) {
	if t.Dir, err = os.MkdirTemp(tmpfs, "sluice-bench-"); err != nil {
		return m, err
	}
	defer t.close()
	if err := t.start(ctx); err != nil {
		return m, err
	}
	if err := t.openIdle(ctx); err != nil {
		return m, err
	}
	if err := t.warm(ctx); err != nil {
		return m, err
	}
	if m, err = t.measure(ctx, opts); err != nil {
		return m, err
	}
	return m, errors.Join(t.checkSamples(ctx), t.checkIdle(), t.checkLimiter(ctx))
}

func (t *trial) start(ctx context.Context) (err error) {
	if err := pickAddresses(&t.Proxy, &t.Admin, &t.Upstream, &t.Redis); err != nil {
		return err
	}
	if err := t.writeFiles(); err != nil {
		return err
	}
	identity, err := testcert.New(t.Dir, t.Proxy.Addr().String())
	if err != nil {
		return err
	}
	t.client = newTransport(identity.Roots, t.Scenario.HTTP2)
	if t.upstream, err = t.serve(ctx, t.machine.loadCore, nginxCommand+"upstream.conf", t.Upstream); err != nil {
		return err
	}
	if t.redis, err = t.serve(ctx, t.machine.proxyCore, "redis-server redis.conf", t.Redis); err != nil {
		return err
	}
	t.proxy, err = t.serve(ctx, t.machine.proxyCore, t.peer.command, t.Proxy)
	if err != nil {
		return err
	}
	// Traefik listens before it has read its routes.
	return await(ctx, "the first answer", func() bool {
		got, err := fetch(ctx, t.client, t.url()+"/api/items/0", http.Header{}, requestTimeout)
		return err != nil || got.status != http.StatusNotFound
	})
}

// Peer is the name of the proxy under test.
func (t *trial) Peer() string { return t.peer.name }

func (t *trial) serve(ctx context.Context, core uint64, command string, address netip.AddrPort) (*server, error) {
	argv, err := t.arguments(command)
	if err != nil {
		return nil, err
	}
	return startServer(pinned(ctx, core, t.Dir, argv...), address)
}

func (t *trial) url() string {
	if t.Scenario.TLS {
		return "https://" + t.Proxy.String()
	}
	return "http://" + t.Proxy.String()
}

func (t *trial) load(ctx context.Context, duration time.Duration) (loadReport, error) {
	if t.Scenario.HTTP2 {
		return t.h2load(ctx, duration)
	}
	return t.wrk(ctx, duration)
}

func (t *trial) close() {
	for _, s := range []*server{t.proxy, t.redis, t.upstream} {
		if s != nil {
			s.stop()
		}
	}
	for _, conn := range t.idle {
		conn.Close()
	}
	os.RemoveAll(t.Dir)
}

// warm fills pools and caches. It samples answers meanwhile, because mix-ups
// happen under load and sampling would disturb the timed part.
func (t *trial) warm(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := t.load(ctx, warmUp)
		return err
	})
	group.Go(func() error { return t.checkSamples(ctx) })
	return group.Wait()
}
