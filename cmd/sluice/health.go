package main

import (
	"net/http"

	"github.com/spf13/pflag"
)

type healthCommand struct {
	remote
	Ready bool
}

func (c *healthCommand) declare(flags *pflag.FlagSet) usage {
	c.addRemoteFlags(flags)
	flags.BoolVar(&c.Ready, "ready", false, "ask whether it wants traffic, not only whether it is alive")
	return usage{line: "health", about: "Exit 0 if a running Sluice is alive"}
}

func (c *healthCommand) Run() error {
	path := "/healthz"
	if c.Ready {
		path = "/readyz"
	}
	if _, err := c.call(http.MethodGet, path, nil); err != nil {
		return err
	}
	return c.confirm("ok")
}
