package main

import (
	"net/url"

	"github.com/spf13/pflag"
)

type unlockCommand struct {
	remote
	Key string
}

func (c *unlockCommand) declare(flags *pflag.FlagSet) usage {
	c.addRemoteFlags(flags)
	return usage{line: "unlock KEY", about: "Free a lock", arguments: []*string{&c.Key}}
}

func (c *unlockCommand) Run() error {
	return c.act("/unlock", url.Values{"key": {c.Key}}, printable(c.Key)+" is free.")
}
