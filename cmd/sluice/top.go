package main

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/sluice-proxy/sluice/internal/adminapi"
)

type topCommand struct{ listing }

func (c *topCommand) declare(flags *pflag.FlagSet) usage {
	c.addListingFlags(flags, 20, "how many keys to show")
	return usage{line: "top", about: "Show the keys most refused in the last 5 minutes, over all replicas"}
}

func (c *topCommand) Run() error { return showList(&c.listing, "/top", describeRefusals) }

func describeRefusals(w io.Writer, refusals []adminapi.Refusal) {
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
}
