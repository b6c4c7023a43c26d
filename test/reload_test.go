package test

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// edition is a policy whose number shows in answers to /edition. All of them are of one size.
func edition(n int, settings ...string) string {
	return sluicetest.Complete(forwardingPolicy(append(settings, "routes:",
		fmt.Sprintf("- {match: /edition, limits: [{name: edition%d, rate: 1000/s}]}", n),
		"- {match: /busy, limits: [{name: busy, concurrent: 100}]}",
		fmt.Sprintf("- {match: /counted, limits: [{name: counted, rate: %d/h}]}", n),
		"- {match: /job, lock: {key: job, lease: 10m, hold_on: [200]}}")...))
}

func servesEdition(e edge, n int) bool {
	return strings.Contains(e.expect(200, "GET /edition", nil).Header.Get("RateLimit-Policy"), fmt.Sprint("edition", n))
}

func overwrite(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

// mountConfigMap lays a policy out as the kubelet does, in place of any earlier one.
func mountConfigMap(t *testing.T, dir, policy string) {
	t.Helper()
	data, err := os.MkdirTemp(dir, "..")
	require.NoError(t, err)
	overwrite(t, filepath.Join(data, "policy.yaml"), policy)
	old, _ := os.Readlink(filepath.Join(dir, "..data"))
	require.NoError(t, os.Symlink(data, filepath.Join(dir, "..data_tmp")))
	require.NoError(t, os.Rename(filepath.Join(dir, "..data_tmp"), filepath.Join(dir, "..data")))
	require.NoError(t, os.RemoveAll(old))
}

var waysToReload = map[string]func(t *testing.T, replica *sluicetest.Replica, policy string){
	"file": func(t *testing.T, replica *sluicetest.Replica, policy string) {
		overwrite(t, replica.PolicyPath, policy)
	},
	"ConfigMap": func(t *testing.T, replica *sluicetest.Replica, policy string) {
		mountConfigMap(t, filepath.Dir(replica.PolicyPath), policy)
	},
	"SIGHUP": func(t *testing.T, replica *sluicetest.Replica, policy string) {
		// The file keeps its size and time, so only the signal tells of the change.
		before, err := os.Stat(replica.PolicyPath)
		require.NoError(t, err)
		overwrite(t, replica.PolicyPath, policy)
		require.NoError(t, os.Chtimes(replica.PolicyPath, before.ModTime(), before.ModTime()))
		replica.Signal(syscall.SIGHUP)
	},
}

func TestReloadKeepsRequestsCountsAndLocks(t *testing.T) {
	t.Parallel()
	eachCase(t, waysToReload, func(t *testing.T, change func(*testing.T, *sluicetest.Replica, string)) {
		sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
			id, dir, env := newIdentity(t, "127.0.0.1"), t.TempDir(), sluicetest.Env{"UPSTREAM": sluicetest.NewUpstream(t, nil).URL}
			protocol := overHTTP1
			if store.Redis != nil {
				env["REDIS_URL"], protocol = store.Redis.URL(), overHTTP2
			}
			mountConfigMap(t, dir, edition(1, tlsSetting(id)))
			require.NoError(t, os.Symlink("..data/policy.yaml", filepath.Join(dir, "policy.yaml")))
			e := edgeOf(t, sluicetest.StartFile(t, filepath.Join(dir, "policy.yaml"), env), id, protocol)
			e.expect(200, "GET /counted", nil)
			e.expect(200, "POST /job", nil)

			load := startCallers(t, e, "/busy")
			for n := 2; n <= 3; n++ {
				change(t, e.replica, edition(n, tlsSetting(id)))
				sluicetest.Eventually(t, "the edit took effect", func() bool { return servesEdition(e, n) })
				e.expect(200, "GET /counted", nil)
				e.expect(429, "GET /counted", nil)
				e.expect(409, "POST /job", nil)
				load.awaitMore()
			}
		})
	})
}

func TestRefusedReloadChangesNothing(t *testing.T) {
	t.Parallel()
	id, other := newIdentity(t, "127.0.0.1"), newIdentity(t, "127.0.0.1")
	env := sluicetest.Env{"UPSTREAM": sluicetest.NewUpstream(t, nil).URL}
	e := edgeOf(t, sluicetest.Start(t, edition(1, tlsSetting(id)), env), id, overHTTP1)
	next, failures := edition(2, tlsSetting(id)), 0
	for cause, policy := range map[string]string{
		`did you mean`:        sluicetest.Edit(t, next, "lease", "laese"),
		`policy\.yaml:\d+:`:   next + "\n\t[",
		`servers|empty`:       "",
		`servers\.api\.tls.*`: sluicetest.Edit(t, next, id.Key, other.Key),
		`changing admin\.listen, servers\.api\.listen needs a restart`: sluicetest.Edit(t, next,
			"${LISTEN}", testenv.FreeAddr(t), "${ADMIN_LISTEN}", testenv.FreeAddr(t)),
	} {
		require.NoError(t, os.Rename(sluicetest.WritePolicy(t, policy), e.replica.PolicyPath))
		failures++
		assert.Regexp(t, "(?i)"+cause, e.replica.AwaitLogs(failures, sluicetest.Log{"level": "ERROR"})[failures-1]["error"])
		assert.True(t, servesEdition(e, 1), cause)
		e.client.CloseIdleConnections()
	}
	assert.InDelta(t, failures, e.replica.Metric("sluice_reloads_total", `result="failure"`), 0)
	assert.Zero(t, e.replica.Metric("sluice_last_reload_successful"))

	overwrite(t, e.replica.PolicyPath, next)
	e.replica.AwaitLogs(1, sluicetest.Log{"msg": "the policy was reloaded"})
	assert.True(t, servesEdition(e, 2))
	assert.InDelta(t, 1, e.replica.Metric("sluice_last_reload_successful"), 0)
}

func TestRenewedCertificateIsServed(t *testing.T) {
	t.Parallel()
	e := startEdge(t, overHTTP2, sluicetest.NewUpstream(t, nil).URL)
	e.expect(200, "GET /", nil)
	renewed := newIdentity(t, "127.0.0.1")
	require.NoError(t, os.Rename(renewed.Cert, e.identity.Cert))
	require.NoError(t, os.Rename(renewed.Key, e.identity.Key))
	sluicetest.Eventually(t, "the new certificate was served", func() bool {
		return tls.Client(e.replica.Dial(), &tls.Config{RootCAs: renewed.Roots, ServerName: "127.0.0.1"}).Handshake() == nil
	})
	e.expect(200, "GET /", nil) // this client trusts only the old one, so its connection has lasted
}
