// Package testenv gives tests what they need from the machine: programs, ports and child processes.
package testenv

import (
	"os"
	"os/exec"
	"testing"
)

// Program returns the path of a program on PATH. Without it the test is skipped, or fails when
// CI=true, so that a broken image cannot pass by running nothing.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s: %v", name, err)
	}
	t.Skipf("this test needs %s: %v", name, err)
	return ""
}
