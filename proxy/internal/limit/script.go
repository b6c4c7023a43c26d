package limit

import (
	"embed"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

//go:embed lua
var lua embed.FS

var meterFiles = [...][]string{sliding: {"sliding"}, bucket: {"pair", "bucket"}, fixed: {"pair", "fixed"}, concurrent: {"inflight"}}

// algorithmSet has a bit for each algorithm.
type algorithmSet uint8

func (s algorithmSet) with(a algorithm) algorithmSet { return s | 1<<(a-1) }

// decideScripts has a script for each set of algorithms. Lua makes a script's
// functions anew on each call, so a small call should bring no others.
var decideScripts = func() (scripts [1 << concurrent]*store.Script) {
	for set := range algorithmSet(len(scripts)) {
		files := []string{"plan"}
		for a := sliding; a <= concurrent; a++ {
			if set.with(a) == set {
				files = append(files, meterFiles[a]...)
			}
		}
		scripts[set] = store.JoinScript(lua, append(files, "decide")...)
	}
	return scripts
}()
