package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// need is a program on PATH or an absolute file name, and what to install for it: Debian's package, if there is one.
type need struct{ name, install string }

var everyTrialNeeds = []need{
	{"nginx", "nginx"},
	{"redis-server", "redis-server"},
	{"wrk", "wrk"},
	{"taskset", "util-linux"},
	{"setpriv", "util-linux"},
}

func (n need) met() bool {
	if filepath.IsAbs(n.name) {
		_, err := os.Stat(n.name)
		return err == nil
	}
	_, err := exec.LookPath(n.name)
	return err == nil
}

func checkNeeds(opts options) error {
	needs := slices.Clone(everyTrialNeeds)
	if slices.ContainsFunc(opts.scenarios, func(s scenario) bool { return s.HTTP2 }) {
		needs = append(needs, need{"h2load", "nghttp2-client"})
	}
	return missing(needs)
}

// installed returns the peers that can run here, and says why the others cannot.
func installed(wanted []peer) []peer {
	return slices.DeleteFunc(slices.Clone(wanted), func(p peer) bool {
		err := missing(p.needs)
		if err != nil {
			log.Printf("skipping %s: %v", p, err)
		}
		return err != nil
	})
}

func missing(needs []need) error {
	var names []string
	for _, n := range needs {
		if !n.met() {
			names = append(names, fmt.Sprintf("%s (install %s)", n.name, n.install))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("missing %s", strings.Join(names, ", "))
}
