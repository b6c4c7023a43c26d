package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

const (
	pacedFor = 2 * time.Second
	headroom = 1.5 // a peer carries a rate if it can go this many times as fast
)

// latency is what the pacer prints. It is zero where it was not measured.
type latency struct {
	P50, P99 time.Duration
	Statuses map[int]int
}

// pace times the scenario's requests at a fixed rate.
func (t *trial) pace(ctx context.Context, perSecond int) (timed latency, err error) {
	argv, err := t.arguments(fmt.Sprintf(
		"pacer -target {{.Proxy}} -connections {{.Scenario.Connections}} -requests %s -rate %d -duration %s", requestsFile, perSecond, pacedFor))
	if err != nil {
		return timed, err
	}
	output, err := pinned(ctx, t.machine.loadCores, t.Dir, argv...).CombinedOutput()
	if err == nil {
		err = json.Unmarshal(output, &timed)
	}
	if err != nil {
		return timed, fmt.Errorf("pacer: %w\n%s", err, output)
	}
	for status, count := range timed.Statuses {
		if status != http.StatusOK && (status != http.StatusTooManyRequests || t.Scenario.Outcome != refused) {
			return timed, fmt.Errorf("%d paced requests got status %d", count, status)
		}
	}
	return timed, nil
}
