package main

import (
	"fmt"
	"net/url"

	"github.com/spf13/pflag"
)

type resetCommand struct {
	remote
	Limit string
	Key   string
}

func (c *resetCommand) declare(flags *pflag.FlagSet) usage {
	c.addRemoteFlags(flags)
	return usage{line: "reset LIMIT [KEY]", about: "Give a key, or the address or secret behind it, its whole budget back", arguments: []*string{&c.Limit, &c.Key}}
}

func (c *resetCommand) Run() error {
	return c.act("/reset", url.Values{"limit": {c.Limit}, "key": {c.Key}}, fmt.Sprintf("The key has its whole %s budget again.", printable(c.Limit)))
}
