package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy"
)

type runCommand struct {
	Policy string `arg:"" help:"The policy file."`
}

const drainTime = 25 * time.Second

func (c *runCommand) Run() error {
	config, err := policy.Load(c.Policy)
	if err != nil {
		return err
	}
	stopping, restoreSignals := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	log := newLogger(config.Log)
	running, err := proxy.Start(config, log)
	if err != nil {
		return err
	}
	<-stopping.Done()
	restoreSignals() // a second signal ends the process at once

	log.Info("shutting down")
	drain, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	if err = running.Shutdown(drain); errors.Is(err, context.DeadlineExceeded) {
		log.Warn("requests that were still under way were cut off")
		return nil
	}
	return err
}

func newLogger(config policy.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: config.Level}
	if config.Format == "text" || config.Format == "" && term.IsTerminal(int(os.Stderr.Fd())) {
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}
