package packaging

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	const module = "github.com/sluice-proxy/sluice"
	repository := shell{t: t, dir: copySources(t), env: []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}}
	repository.run("git", "init")
	repository.run("git", "add", ".")
	repository.run("git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Release")
	repository.run("git", "tag", version)
	repository.run("go", "mod", "download")

	// The made-up version must stay out of the real module cache, which only serves the dependencies.
	bin := t.TempDir()
	shell{t: t, dir: t.TempDir(), env: []string{
		"GOBIN=" + bin, "CGO_ENABLED=0", "GOFLAGS=-modcacherw", "GOMODCACHE=" + t.TempDir(),
		"GOPROXY=file://" + goEnv(t, "GOMODCACHE") + "/cache/download", "GOSUMDB=off", "GONOPROXY=" + module,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + repository.dir + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}}.run("go", "install", "-trimpath", "-tags", "grpcnotrace", module+"/cmd/sluice@"+version)

	expectInstalled(t, filepath.Join(bin, "sluice"))
}

func TestReleaseArchive(t *testing.T) {
	sources := shell{t: t, dir: copySources(t)}
	sources.run("scripts/release", version, runtime.GOOS+"/"+runtime.GOARCH)

	dist := filepath.Join(sources.dir, "dist", version)
	name := fmt.Sprintf("sluice_%s_%s_%s", version, runtime.GOOS, runtime.GOARCH)
	archive := filepath.Join(dist, name+".tar.gz")
	content, err := os.ReadFile(archive)
	require.NoError(t, err)
	sums, err := os.ReadFile(filepath.Join(dist, "SHA256SUMS"))
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(content), name), string(sums))

	unpacked := t.TempDir()
	sources.run("tar", "-xzf", archive, "-C", unpacked)
	require.FileExists(t, filepath.Join(unpacked, name, "docs", "policy.md"))
	expectInstalled(t, filepath.Join(unpacked, name, "sluice"))
}

func TestReleaseNamesABadArgument(t *testing.T) {
	sources := shell{t: t, dir: copySources(t)}
	for cause, args := range map[string][]string{
		"not ''":                  nil,
		"not 'release/1'":         {"release/1"},
		"'linux' is not one of l": {version, "linux/amd64", "linux"},
	} {
		output, err := sources.command("scripts/release", args...).CombinedOutput()
		require.Error(t, err)
		require.Contains(t, string(output), cause)
		require.NoDirExists(t, filepath.Join(sources.dir, "dist"))
	}
}
