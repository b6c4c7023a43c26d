package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

// loadReport is what the load generator saw, in the form that load.lua prints.
type loadReport struct {
	Requests     int
	Failures     int // answers with a status of 400 or more
	SocketErrors int
	Duration     time.Duration
	cpu          time.Duration
}

// wrk sends the scenario's load to the proxy.
func (t *trial) wrk(ctx context.Context, duration time.Duration) (loadReport, error) {
	cmd := pinned(ctx, t.machine.loadCores, t.Dir, "wrk", "--threads", "1", "--script", "load.lua",
		"--connections", strconv.Itoa(t.Scenario.Connections),
		"--duration", strconv.Itoa(int(duration.Seconds())),
		t.url())
	output, err := cmd.CombinedOutput()
	if err != nil {
		return loadReport{}, fmt.Errorf("wrk: %w\n%s", err, output)
	}
	report := loadReport{cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	_, summary, _ := bytes.Cut(output, []byte("summary:"))
	if err := json.Unmarshal(summary, &report); err != nil {
		return loadReport{}, fmt.Errorf("reading wrk's summary: %w\n%s", err, output)
	}
	return report, nil
}
