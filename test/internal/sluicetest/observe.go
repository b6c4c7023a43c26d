package sluicetest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"
)

// Log is one line of a replica's log. Values that are not strings keep their JSON spelling.
type Log map[string]string

// Logs returns the lines logged so far that have all the fields of want. Output that is not JSON
// fails the test.
func (r *Replica) Logs(want Log) []Log {
	r.t.Helper()
	var logs []Log
	for line := range strings.Lines(r.Output()) {
		if !strings.HasSuffix(line, "\n") {
			break // The rest of it is still on its way.
		}
		var fields map[string]json.RawMessage
		require.NoError(r.t, json.Unmarshal([]byte(line), &fields), "not a JSON log line: %s", line)
		log := Log{}
		for name, raw := range fields {
			text := string(raw)
			_ = json.Unmarshal(raw, &text) // It unquotes a string, and leaves other values alone.
			log[name] = text
		}
		if log.has(want) {
			logs = append(logs, log)
		}
	}
	return logs
}

// AwaitLogs waits until at least n lines have all the fields of want, and returns them.
func (r *Replica) AwaitLogs(n int, want Log) (logs []Log) {
	r.t.Helper()
	r.Await("it logged the expected lines", func() bool {
		logs = r.Logs(want)
		return len(logs) >= n
	})
	return logs
}

func (l Log) has(want Log) bool {
	for name, value := range want {
		if l[name] != value {
			return false
		}
	}
	return true
}

// Metric returns the sum of a metric's series that have all the labels, written as `code="200"`.
// It is zero when there is no such series.
func (r *Replica) Metric(name string, labels ...string) (sum float64) {
	r.t.Helper()
	for line := range strings.Lines(r.Admin.Get("/metrics").Expect(http.StatusOK).Body) {
		lacks := func(label string) bool {
			return !strings.Contains(line, "{"+label) && !strings.Contains(line, ","+label)
		}
		named := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		if !named || slices.ContainsFunc(labels, lacks) {
			continue
		}
		value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
		require.NoError(r.t, err)
		sum += value
	}
	return sum
}
