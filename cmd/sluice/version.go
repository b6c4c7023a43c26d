package main

import (
	"fmt"
	"runtime"

	"github.com/sluice-proxy/sluice/internal/build"
)

type versionCommand struct{}

func (versionCommand) Run() error {
	fmt.Printf("sluice %s %s %s/%s\n", build.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	return nil
}
