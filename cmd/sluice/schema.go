package main

import (
	"github.com/spf13/pflag"

	"github.com/sluice-proxy/sluice/policy"
)

type schemaCommand struct{}

func (schemaCommand) declare(*pflag.FlagSet) usage {
	return usage{line: "schema", about: "Print the JSON Schema of a policy, for editors"}
}

func (schemaCommand) Run() error { return show(output{JSON: true}, policy.NewSchema(), nil) }
