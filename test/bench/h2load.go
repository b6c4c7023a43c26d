package main

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const streamsPerConnection = 8

var h2loadSummary = regexp.MustCompile(`(?s)Application protocol: h2\n.* (\d+) done, \d+ succeeded, (\d+) failed, (\d+) errored`)

// h2load sends the scenario's load to the proxy over HTTP/2.
func (t *trial) h2load(ctx context.Context, duration time.Duration) (loadReport, error) {
	cmd := pinned(ctx, t.machine.loadCores, t.Dir, "h2load", "--header", "x-forwarded-for: 11.0.0.0",
		"--clients", strconv.Itoa(t.Scenario.Connections/streamsPerConnection),
		"--max-concurrent-streams", strconv.Itoa(streamsPerConnection),
		"--duration", strconv.Itoa(int(duration.Seconds())),
		t.url()+"/api/items/0")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return loadReport{}, fmt.Errorf("h2load: %w\n%s", err, output)
	}
	counts := h2loadSummary.FindStringSubmatch(string(output))
	if counts == nil {
		return loadReport{}, fmt.Errorf("h2load printed no summary of HTTP/2 requests:\n%s", output)
	}
	report := loadReport{Duration: duration, cpu: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
	_, err = fmt.Sscan(counts[1]+" "+counts[2]+" "+counts[3], &report.Requests, &report.Failures, &report.SocketErrors)
	return report, err
}
