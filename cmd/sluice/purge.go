package main

import (
	"errors"
	"net/url"
	"strconv"
)

type purgeCommand struct {
	remote
	Tag  []string `sep:"none" help:"Drop the entries with this tag."`
	Path []string `sep:"none" help:"Drop the entries of this path, in every spelling and with any query."`
	All  bool     `help:"Drop every entry."`
}

func (c *purgeCommand) Run() error {
	if len(c.Tag)+len(c.Path) == 0 && !c.All {
		return errors.New("say what to purge: --tag NAME, --path /PATH or --all")
	}
	return c.act("/purge", url.Values{"tag": c.Tag, "path": c.Path, "all": {strconv.FormatBool(c.All)}}, "Purged on every replica.")
}
