package main

import "net/url"

type unlockCommand struct {
	remote
	Key string `arg:"" help:"The lock's key, as locks shows it."`
}

func (c *unlockCommand) Run() error {
	return c.act("/unlock", url.Values{"key": {c.Key}}, printable(c.Key)+" is free.")
}
