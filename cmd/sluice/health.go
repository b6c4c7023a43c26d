package main

import "net/http"

type healthCommand struct {
	remote
	Ready bool `help:"Ask whether it wants traffic, not only whether it is alive."`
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
