package main

import (
	"fmt"
	"io"

	"github.com/sluice-proxy/sluice/internal/adminapi"
)

type topCommand struct {
	remote
	Number int `short:"n" default:"20" help:"How many keys to show."`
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
