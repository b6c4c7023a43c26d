// Sluice is a reverse proxy that gives an HTTP API shared rate limits, a shared
// response cache and per-resource locks, from one YAML policy.
package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/alecthomas/kong"

	"github.com/sluice-proxy/sluice/policy"
)

type commands struct {
	Run     runCommand     `cmd:"" help:"Serve a policy."`
	Check   checkCommand   `cmd:"" help:"Report every problem in a policy."`
	Schema  schemaCommand  `cmd:"" help:"Print the JSON Schema of a policy, for editors."`
	Explain explainCommand `cmd:"" help:"Show what a policy makes of one request."`
	Top     topCommand     `cmd:"" help:"Show the keys most refused in the last 5 minutes, over all replicas."`
	Reset   resetCommand   `cmd:"" help:"Give a key its whole budget back."`
	Purge   purgeCommand   `cmd:"" help:"Drop cache entries."`
	Locks   locksCommand   `cmd:"" help:"List the locks that are held."`
	Unlock  unlockCommand  `cmd:"" help:"Free a lock."`
	Health  healthCommand  `cmd:"" help:"Exit 0 if a running Sluice is alive."`
	Version versionCommand `cmd:"" help:"Print the build."`
}

// errReported ends a command that has already said what is wrong.
var errReported = errors.New("already reported")

func main() {
	command := kong.Parse(new(commands), kong.Name("sluice"), kong.ShortUsageOnError(),
		kong.Description("Shared rate limits, a shared cache and locks in front of an HTTP API."))
	if err := command.Run(); err != nil {
		// With no prefix, so that editors recognise file:line:column.
		if problems, ok := errors.AsType[policy.Problems](err); ok {
			fmt.Fprint(os.Stderr, problems.Report())
		} else if !errors.Is(err, errReported) {
			fmt.Fprintln(os.Stderr, err)
		}
		os.Exit(1)
	}
}
