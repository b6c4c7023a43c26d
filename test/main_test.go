package test

import (
	"flag"
	"runtime"
	"strconv"
	"testing"
)

// TestMain runs at least four tests at once, as they mostly wait for other processes. A -parallel flag is read later, and wins.
func TestMain(m *testing.M) {
	if err := flag.Set("test.parallel", strconv.Itoa(max(runtime.GOMAXPROCS(0), 4))); err != nil {
		panic(err)
	}
	m.Run()
}
