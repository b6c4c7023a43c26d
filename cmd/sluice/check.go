package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/pflag"

	"github.com/sluice-proxy/sluice/policy"
)

type checkCommand struct {
	Policy string
	output
}

type verdict struct {
	OK       bool            `json:"ok"`
	Problems policy.Problems `json:"problems"`
	Warnings policy.Problems `json:"warnings"`
}

func (c *checkCommand) declare(flags *pflag.FlagSet) usage {
	c.addOutputFlag(flags)
	return usage{line: "check POLICY", about: "Report every problem in a policy", arguments: []*string{&c.Policy}}
}

func (c *checkCommand) Run() error {
	config, err := policy.Load(c.Policy)
	result := verdict{OK: err == nil, Problems: policy.Problems{}, Warnings: policy.Problems{}}
	if result.OK {
		result.Warnings = append(append(result.Warnings, config.Warnings...), config.CheckFiles()...)
	} else if !c.JSON || !errors.As(err, &result.Problems) {
		return err
	}
	err = show(c.output, result, func(w io.Writer) {
		fmt.Fprint(os.Stderr, result.Warnings.Report())
		fmt.Fprintf(w, "%s: ok\n", c.Policy)
	})
	if err == nil && !result.OK {
		return errReported
	}
	return err
}
