package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"
)

// measurement is the result of a trial.
type measurement struct {
	rate        float64 // requests a second
	proxyMicros float64 // CPU time a request
	redisMicros float64
	peakMiB     float64 // the proxy's resident memory
	loadPercent float64 // how busy wrk, the upstream and any relay or sink kept their core
	latency     latency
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
	if opts.profileDir != "" && t.peer.sluice {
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
		loadPercent: 100 * (load.cpu.Seconds() + after.aids.cpuSeconds - before.aids.cpuSeconds) / seconds,
	}, nil
}

// counters are running totals, read before and after the timed part.
type counters struct {
	proxy, redis, aids usage
	upstreamRequests   int
}

func (t *trial) readCounters(ctx context.Context) (counters, error) {
	var c counters
	var errs [4]error
	c.upstreamRequests, errs[0] = t.upstreamRequests(ctx)
	c.proxy, errs[1] = usageOf(t.proxy)
	c.redis, errs[2] = usageOf(t.redis...)
	c.aids, errs[3] = usageOf(t.aids...)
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
