package test

import (
	"encoding/json"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const misspelledPolicy = `servers:
  api:
    listen: 127.0.0.1:0
    upstream: http://127.0.0.1:8081
    routes:
      - match: /api/*
        limts: []
      - match: /other/*
        limits:
          - {name: other, rate: fast}
`

const idleCachePolicy = `servers:
  api:
    listen: ${LISTEN:-127.0.0.1:0}
    upstream: ${UPSTREAM:-http://127.0.0.1:8081}
    routes:
      - {match: POST /a, cache: {}}
`

func TestCheckPointsAtEachProblem(t *testing.T) {
	t.Parallel()
	output, code := sluicetest.Run(t, nil, "check", sluicetest.WritePolicy(t, misspelledPolicy))
	require.Equal(t, 1, code, output)
	require.Contains(t, output, "did you mean limits?\n    7 |         limts: []\n      |         ^\n")
}

func TestCheckWarnsAndSucceeds(t *testing.T) {
	t.Parallel()
	output, code := sluicetest.Run(t, nil, "check", sluicetest.WritePolicy(t, idleCachePolicy+"    upstream_tls: {ca: ca.pem}\n"))
	require.Zero(t, code, output)
	require.Contains(t, output, "policy.yaml:6:17: warning: this route's cache is never used")
	require.Contains(t, output, "policy.yaml:7:24: warning: ca: cannot read the file")
	require.Contains(t, output, "policy.yaml: ok\n")
}

func TestCheckAcceptsAUsableCertificate(t *testing.T) {
	t.Parallel()
	path := sluicetest.WritePolicy(t, "servers:\n  api:\n    listen: :0\n    upstream: http://127.0.0.1:8081\n    "+tlsSetting(newIdentity(t, sluicetest.Host)))
	output, code := sluicetest.Run(t, nil, "check", path)
	require.Zero(t, code, output)
	require.Equal(t, path+": ok\n", output)
}

func TestCheckPrintsJSON(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]struct{ code, problems, warnings int }{misspelledPolicy: {1, 2, 0}, idleCachePolicy: {0, 0, 1}} {
		output, code := sluicetest.Run(t, nil, "check", "--json", sluicetest.WritePolicy(t, text))
		var got struct {
			OK                 bool
			Problems, Warnings []policy.Problem
		}
		require.NoError(t, json.Unmarshal([]byte(output), &got), output)
		require.Equal(t, want.code, code)
		require.Equal(t, code == 0, got.OK)
		require.Len(t, got.Problems, want.problems)
		require.Len(t, got.Warnings, want.warnings)
		require.NotContains(t, output, "null")
	}
}

func TestRunLogsThePolicysWarnings(t *testing.T) {
	t.Parallel()
	replica := sluicetest.Start(t, idleCachePolicy, sluicetest.Env{"UPSTREAM": sluicetest.NewUpstream(t, nil).URL})
	want := sluicetest.Log{"level": "WARN", "at": replica.PolicyPath + ":6:17"}
	require.Contains(t, replica.AwaitLogs(1, want)[0]["cause"], "cache is never used")
	replica.Signal(syscall.SIGHUP)
	replica.AwaitLogs(2, want)
}

func TestCheckAcceptsTheReferencePolicyWithoutRedis(t *testing.T) {
	t.Parallel()
	addr, connections := silentServer(t)
	output, code := sluicetest.Run(t, sluicetest.Env{"REDIS_URL": "redis://" + addr}, "check", sluicetest.WritePolicy(t, examples.Policy))
	require.Zero(t, code, output)
	require.Zero(t, connections.Load())
}

func TestBadPolicyIsReportedWithItsPlaces(t *testing.T) {
	t.Parallel()
	path := sluicetest.WritePolicy(t, misspelledPolicy)
	for _, command := range []string{"check", "run"} {
		output, code := sluicetest.Run(t, nil, command, path)
		require.Equal(t, 1, code, output)
		require.Regexp(t, `policy\.yaml:7:9: .*limts.*limits`, output)
		require.Regexp(t, `policy\.yaml:10:33: .*fast`, output)
	}
}

func TestCheckNamesAnUnsetVariable(t *testing.T) {
	t.Parallel()
	output, code := sluicetest.Run(t, nil, "check", sluicetest.WritePolicy(t, examples.Policy))
	require.Equal(t, 1, code, output)
	require.Regexp(t, `policy\.yaml:\d+:\d+: .*REDIS_URL`, output)
}

func TestCheckNamesAMissingFile(t *testing.T) {
	t.Parallel()
	path := t.TempDir() + "/missing.yaml"
	output, code := sluicetest.Run(t, nil, "check", path)
	require.Equal(t, 1, code, output)
	require.Contains(t, output, path)
}
