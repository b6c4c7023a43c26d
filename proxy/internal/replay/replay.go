// Package replay runs logged requests through an engine of its own, on the log's time, and reports what a policy would have done.
//
// It is a pipeline of three stages, each on its own goroutine. The planner makes each request's plan, which depends
// on no other request. The player decides them one by one. The last stage finds what each key asked for at its busiest.
package replay

import (
	"errors"
	"iter"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/internal/ahead"
	"github.com/sluice-proxy/sluice/policy"
)

// Options say what a log may not.
type Options struct {
	// Server gets the requests. Without it, Sluice's lines go to the server that they name, and others to the only one.
	Server string
	// Host is for lines that have none.
	Host string
}

// Run replays the entries, which come in the order of their arrival. It changes the policy, which must have no other use.
func Run(config *policy.Policy, entries iter.Seq[*accesslog.Entry], options Options) (*Report, error) {
	if options.Server != "" && config.Server(options.Server) == nil {
		return nil, errChooseServer(config)
	}
	planner, player := &planner{Options: options, config: config, metrics: prometheus.NewRegistry()}, &player{tally: newTally(config)}
	requests := ahead.Of(planner.planAll(entries), (*request).size)
	for a := range ahead.Of(player.playAll(requests), ask.size) {
		a.of.add(&a)
	}
	if planner.err != nil {
		return nil, planner.err
	}
	player.tally.noteFullStores(planner.metrics)
	return player.tally.report(config), nil
}

func errChooseServer(config *policy.Policy) error {
	var names []string
	for _, server := range config.Servers {
		names = append(names, server.Name)
	}
	return errors.New("choose a server with --server: " + strings.Join(names, ", "))
}
