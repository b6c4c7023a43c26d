package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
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

// measurement is the result of a trial.
type measurement struct {
	rate        float64 // requests a second
	proxyMicros float64 // CPU time a request
	redisMicros float64
	peakMiB     float64 // the proxy's resident memory
	loadPercent float64 // how busy wrk and the upstream kept their core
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
	return err
}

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

func (t *trial) measure(ctx context.Context, opts options) (measurement, error) {
	before, err := t.readCounters(ctx)
	if err != nil {
		return measurement{}, err
	}
	started := time.Now()
	var load loadReport
	var group errgroup.Group
	group.Go(func() (err error) {
		load, err = t.load(ctx, opts.duration)
		return err
	})
	if opts.profileDir != "" && t.peer.profiled {
		group.Go(func() error { return t.saveProfile(ctx, opts) })
	}
	if err := group.Wait(); err != nil {
		return measurement{}, err
	}
	after, err := t.readCounters(ctx)
	if err != nil {
		return measurement{}, err
	}
	if err := t.checkCounts(load, after.upstreamRequests-before.upstreamRequests, time.Since(started)); err != nil {
		return measurement{}, err
	}

	requests, seconds := float64(load.Requests), load.Duration.Seconds()
	return measurement{
		rate:        requests / seconds,
		proxyMicros: 1e6 * (after.proxy.cpuSeconds - before.proxy.cpuSeconds) / requests,
		redisMicros: 1e6 * (after.redis.cpuSeconds - before.redis.cpuSeconds) / requests,
		peakMiB:     float64(after.proxy.peakRSS) / (1 << 20),
		loadPercent: 100 * (load.cpu.Seconds() + after.upstream.cpuSeconds - before.upstream.cpuSeconds) / seconds,
	}, nil
}

// counters are running totals, read before and after the timed part.
type counters struct {
	proxy, redis, upstream usage
	upstreamRequests       int
}

func (t *trial) readCounters(ctx context.Context) (counters, error) {
	var c counters
	var errs [4]error
	c.upstreamRequests, errs[0] = t.upstreamRequests(ctx)
	c.proxy, errs[1] = t.proxy.usage()
	c.redis, errs[2] = t.redis.usage()
	c.upstream, errs[3] = t.upstream.usage()
	return c, errors.Join(errs[:]...)
}

func (t *trial) saveProfile(ctx context.Context, opts options) error {
	url := fmt.Sprintf("http://%s/debug/pprof/profile?seconds=%.0f", t.Admin, opts.duration.Seconds())
	profile, err := download(ctx, url, opts.duration+requestTimeout)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(opts.profileDir, 0o750); err != nil {
		return err
	}
	name := fmt.Sprintf("%s-%s-%d.pprof", t.peer, t.Scenario, t.round)
	return os.WriteFile(filepath.Join(opts.profileDir, name), []byte(profile), 0o600)
}
