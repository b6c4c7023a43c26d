// Package build names the build.
package build

import "runtime/debug"

// version is set by the linker in a release, and in an image, which is built without git's history.
var version string

// Version returns the release's name, or else the module version that Go recorded.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		return info.Main.Version
	}
	return version
}
