package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/sluice-proxy/sluice/internal/accesslog"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy"
)

type replayCommand struct {
	Policy string
	Logs   []string
	proxy.ReplayOptions
	output
}

// replayResult is a report, with what reading the logs has found.
type replayResult struct {
	*proxy.ReplayReport
	Formats    []string         `json:"formats"`
	Unreadable int64            `json:"unreadable"`
	Samples    []unreadableLine `json:"unreadable_samples"`
}

type unreadableLine struct {
	File string `json:"file"`
	Line int64  `json:"line"`
	Text string `json:"text"`
}

func (c *replayCommand) declare(flags *pflag.FlagSet) usage {
	c.addOutputFlag(flags)
	flags.StringVar(&c.Server, "server", "", "the `NAME` of the server that gets the requests, if the policy has several")
	flags.StringVar(&c.Host, "host", "", "the `HOST` of requests whose log has none")
	return usage{line: "replay POLICY LOG...", about: "Try a policy on access logs; - is standard input", arguments: []*string{&c.Policy}, more: &c.Logs}
}

func (c *replayCommand) Run() error {
	config, err := policy.Load(c.Policy)
	if err != nil {
		return err
	}
	logs, err := accesslog.Open(c.Logs, os.Stdin)
	if err != nil {
		return printableError(err)
	}
	stop := showProgress(logs)
	report, err := proxy.Replay(config, logs.Entries(), c.ReplayOptions)
	if stop(); err != nil || logs.Err() != nil {
		return printableError(cmp.Or(err, logs.Err()))
	}
	summary := logs.Summary()
	result := replayResult{ReplayReport: report, Formats: summary.Formats, Unreadable: summary.Unreadable, Samples: []unreadableLine{}}
	for _, sample := range summary.Samples {
		result.Samples = append(result.Samples, unreadableLine(sample))
	}
	if summary.NoRequest > 0 {
		report.Notes = append(report.Notes, fmt.Sprint(summary.NoRequest, " lines have no request for a path, and are left out"))
	}
	if summary.Late > 0 {
		report.Notes = append(report.Notes, fmt.Sprint(summary.Late, " lines were too far out of order, and are replayed late; give each server's log as a file of its own"))
	}
	return show(c.output, result, func(w io.Writer) { describeReplay(w, result) })
}

// printableError is for an error that may name a file, which a shell's pattern may have found.
func printableError(err error) error { return errors.New(printable(err.Error())) }

// showProgress draws a bar on standard error, if that is a terminal, until stop is called.
func showProgress(logs *accesslog.Reader) (stop func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return func() {}
	}
	const width, clearLine = 30, "\r\x1b[K"
	stopping := make(chan struct{})
	go func() {
		for tick := time.Tick(100 * time.Millisecond); ; {
			select {
			case <-tick:
			case stopping <- struct{}{}:
				return
			}
			if read, total := logs.Progress(); total == 0 {
				fmt.Fprint(os.Stderr, clearLine, humanize.IBytes(uint64(read)), " read")
			} else {
				done := int(min(read, total) * width / total)
				fmt.Fprintf(os.Stderr, "%s%s%s %d%%", clearLine, strings.Repeat("█", done), strings.Repeat("░", width-done), min(read, total)*100/total)
			}
		}
	}()
	return func() {
		<-stopping
		fmt.Fprint(os.Stderr, clearLine)
	}
}
