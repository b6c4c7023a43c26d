package main

import (
	"fmt"

	"github.com/sluice-proxy/sluice/policy"
)

type checkCommand struct {
	Policy string `arg:"" help:"The policy file."`
}

func (c *checkCommand) Run() error {
	if _, err := policy.Load(c.Policy); err != nil {
		return err
	}
	fmt.Printf("%s: ok\n", c.Policy)
	return nil
}
