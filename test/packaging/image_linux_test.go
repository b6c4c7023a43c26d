package packaging

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const (
	caRoots       = "/etc/ssl/certs/ca-certificates.crt"
	maxImageBytes = 30_000_000
	// The stand-in for the roots is a policy, the only kind of file that the image can be asked to read.
	standInRoots = "servers: {api: {listen: ':8080', upstream: 'http://api'}}"
)

func TestImage(t *testing.T) {
	b := newBuilder(t)
	image := b.build("sluice")
	require.Equal(t, "65532:65532", image.User)
	require.Equal(t, []string{"sluice"}, image.Entrypoint)
	require.Equal(t, []string{"CMD", "sluice", "health"}, image.Healthcheck.Test)

	exported := t.TempDir()
	b.run("buildah", b.args("push", "--disable-compression", "sluice", "dir:"+exported)...)
	size := folderSize(t, exported)
	t.Logf("the image has %d bytes", size)
	require.Less(t, size, int64(maxImageBytes))

	require.Contains(t, b.run("buildah", image.exec(nil, "sluice", "version")...), "sluice "+version+" ")
	b.run("buildah", image.exec(nil, "sluice", "check", caRoots)...)

	job := newJob(t)
	require.NoError(t, os.Chmod(job.policy, 0o644))
	probe := image.exec([]string{"--env", "SLUICE_ADMIN=" + job.admin}, image.Healthcheck.Test[1:]...)
	require.Error(t, b.command("buildah", probe...).Run(), "healthy before it started")
	mount := []string{"--volume", job.policy + ":/etc/sluice/policy.yaml:ro"}
	job.expectDoneBy(b.command("buildah", image.exec(mount, slices.Concat(image.Entrypoint, image.Cmd)...)...))
	b.run("buildah", probe...)
}

func TestStandinImage(t *testing.T) {
	b := newBuilder(t)
	image := b.build("sluice-standin", "--target", "standin")
	require.Equal(t, "65532:65532", image.User)
	api := sluicetest.NewClient(t, testenv.FreeAddr(t))
	command := image.exec(nil, append(image.Entrypoint, "-listen", api.Addr)...)
	serve(t, b.command("buildah", command...), api, "/api/v2/projects/1/external")
}

// builder runs buildah on a store of its own, with no daemon, container runtime or registry.
type builder struct {
	shell
	store string
}

func newBuilder(t *testing.T) builder {
	t.Helper()
	testenv.Program(t, "buildah")
	b := builder{shell{t: t, dir: root, env: []string{"BUILDAH_ISOLATION=chroot", "TMPDIR=" + t.TempDir()}}, t.TempDir()}
	// Without root, only buildah can remove the files that it made for another user.
	t.Cleanup(func() {
		b.run("buildah", b.args("rm", "--all")...)
		b.run("buildah", b.args("rmi", "--all", "--force")...)
	})
	return b
}

func (b builder) args(args ...string) []string {
	return append([]string{"--storage-driver", "vfs", "--root", b.store + "/root", "--runroot", b.store + "/run"}, args...)
}

// makeGoImage stands in for the Go image with this machine's shell. It returns the flags that mount
// this machine's Go and its caches there.
func (b builder) makeGoImage(name string) (mounts []string) {
	b.t.Helper()
	container := b.run("buildah", b.args("from", "scratch")...)
	for _, file := range regexp.MustCompile(`/\S+`).FindAllString("/bin/sh "+b.run("ldd", "/bin/sh"), -1) {
		target, err := filepath.EvalSymlinks(file)
		require.NoError(b.t, err)
		b.run("buildah", b.args("copy", container, target, file)...)
	}
	b.run("buildah", b.args("copy", "--chmod", "644", container, sluicetest.WritePolicy(b.t, standInRoots), caRoots)...)
	config := []string{"config", "--env", "PATH=/host/GOROOT/bin:/bin", "--env", "GOPROXY=off"}
	for variable, folder := range map[string]string{
		"GOROOT":     goEnv(b.t, "GOROOT"),
		"GOCACHE":    goEnv(b.t, "GOCACHE"),
		"GOMODCACHE": goEnv(b.t, "GOMODCACHE"),
		"TMPDIR":     b.t.TempDir(),
	} {
		config = append(config, "--env", variable+"=/host/"+variable)
		mounts = append(mounts, "--volume", folder+":/host/"+variable)
	}
	b.run("buildah", b.args(append(config, container)...)...)
	b.run("buildah", b.args("commit", container, name)...)
	return mounts
}

// image is a built image's configuration, and a container made from it.
type image struct {
	User            string
	Entrypoint, Cmd []string
	Healthcheck     struct{ Test []string }

	builder   builder
	container string
}

func (b builder) build(name string, flags ...string) image {
	b.t.Helper()
	b.run("go", "list", "-deps", "./cmd/sluice", "./examples/standin") // fills the module cache
	b.run("buildah", slices.Concat(
		b.args("build", "--pull-never", "--format", "docker", "--tag", name),
		[]string{"--build-arg", "GO_IMAGE=go-standin", "--build-arg", "VERSION=" + version},
		b.makeGoImage("go-standin"), flags, []string{"."})...)
	var inspected struct{ Docker struct{ Config image } }
	require.NoError(b.t, json.Unmarshal([]byte(b.run("buildah", b.args("inspect", "--type", "image", name)...)), &inspected))
	built := inspected.Docker.Config
	built.builder, built.container = b, b.run("buildah", b.args("from", "--pull-never", name)...)
	return built
}

// exec returns buildah's arguments to run a command in the container, as the image's user.
func (i image) exec(flags []string, command ...string) []string {
	return slices.Concat(i.builder.args("run"), flags, []string{i.container, "--"}, command)
}

func folderSize(t *testing.T, folder string) (size int64) {
	t.Helper()
	files, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, file := range files {
		info, err := file.Info()
		require.NoError(t, err)
		size += info.Size()
	}
	return size
}
