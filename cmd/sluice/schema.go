package main

import "github.com/sluice-proxy/sluice/policy"

type schemaCommand struct{}

func (schemaCommand) Run() error { return show(output{JSON: true}, policy.NewSchema(), nil) }
