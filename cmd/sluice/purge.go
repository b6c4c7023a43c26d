package main

import (
	"errors"
	"net/url"
	"strconv"

	"github.com/spf13/pflag"
)

type purgeCommand struct {
	remote
	Tag  []string
	Path []string
	All  bool
}

func (c *purgeCommand) declare(flags *pflag.FlagSet) usage {
	c.addRemoteFlags(flags)
	flags.StringArrayVar(&c.Tag, "tag", nil, "drop the entries with the tag `NAME`")
	flags.StringArrayVar(&c.Path, "path", nil, "drop the entries of a `PATH`, in every spelling and with any query")
	flags.BoolVar(&c.All, "all", false, "drop every entry")
	return usage{line: "purge", about: "Drop cache entries"}
}

func (c *purgeCommand) Run() error {
	if len(c.Tag)+len(c.Path) == 0 && !c.All {
		return errors.New("say what to purge: --tag NAME, --path /PATH or --all")
	}
	return c.act("/purge", url.Values{"tag": c.Tag, "path": c.Path, "all": {strconv.FormatBool(c.All)}}, "Purged on every replica.")
}
