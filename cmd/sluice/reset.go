package main

import (
	"fmt"
	"net/url"
)

type resetCommand struct {
	remote
	Limit string `arg:"" help:"The limit's name."`
	Key   string `arg:"" optional:"" help:"The key as top shows it, or the address or secret value behind it."`
}

func (c *resetCommand) Run() error {
	return c.act("/reset", url.Values{"limit": {c.Limit}, "key": {c.Key}}, fmt.Sprintf("The key has its whole %s budget again.", printable(c.Limit)))
}
