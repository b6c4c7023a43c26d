package main

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/sluice-proxy/sluice/internal/adminapi"
)

type topCommand struct {
	remote
	Number int
}

func (c *topCommand) declare(flags *pflag.FlagSet) usage {
	c.addRemoteFlags(flags)
	flags.IntVarP(&c.Number, "number", "n", 20, "how many keys to show")
	return usage{line: "top", about: "Show the keys most refused in the last 5 minutes, over all replicas"}
}

func (c *topCommand) Run() error {
	refusals, err := fetchList[[]adminapi.Refusal](&c.remote, "/top", c.Number)
	if err != nil {
		return err
	}
	return show(c.output, refusals, func(w io.Writer) {
		if len(refusals) == 0 {
			fmt.Fprintln(w, "Nothing was refused in the last 5 minutes.")
			return
		}
		fmt.Fprintln(w, "REFUSED\tLIMIT\tKEY")
		for _, r := range refusals {
			limit := printable(r.Limit)
			if r.DryRun {
				limit += " (dry run)"
			}
			fmt.Fprintf(w, "%d\t%s\t%s\n", r.Count, limit, printable(r.Key))
		}
	})
}
