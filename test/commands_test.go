package test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples"
	"github.com/sluice-proxy/sluice/internal/testenv"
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

func TestRunNamesAnAddressThatIsTaken(t *testing.T) {
	t.Parallel()
	taken, _ := silentServer(t)
	env := sluicetest.Env{
		"LISTEN":       taken,
		"ADMIN_LISTEN": testenv.FreeAddr(t),
		"UPSTREAM":     sluicetest.NewUpstream(t, nil).URL,
		"REDIS_URL":    "memory",
	}
	output, code := sluicetest.Run(t, env, "run", sluicetest.WritePolicy(t, sluicetest.Complete(sluicetest.Reference(t))))
	require.Equal(t, 1, code, output)
	require.Contains(t, output, taken)
}

func TestRunExitsCleanlyOnSIGTERM(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store)
		s.a.Get(lookUpKnown).Expect(200)
		s.a.Post(syncKnown).Expect(202)
		require.Zero(t, s.a.Stop())
		require.Empty(t, s.a.Logs(warning))
		require.Empty(t, s.a.Logs(sluicetest.Log{"level": "ERROR"}))
	})
}

func TestVersionNamesTheBuild(t *testing.T) {
	t.Parallel()
	output, code := sluicetest.Run(t, nil, "version")
	require.Zero(t, code, output)
	require.Regexp(t, `^sluice \S+`, output)
}
