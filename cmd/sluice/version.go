package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/sluice-proxy/sluice/internal/build"
)

type versionCommand struct{}

func (versionCommand) declare(*pflag.FlagSet) usage {
	return usage{line: "version", about: "Print the build"}
}

func (versionCommand) Run() error {
	fmt.Printf("sluice %s %s %s/%s\n", build.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
