package test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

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

func TestSchemaHasDescriptionsDefaultsAndChoices(t *testing.T) {
	t.Parallel()
	output, code := sluicetest.Run(t, nil, "schema")
	require.Zero(t, code, output)
	var schema policy.Schema
	require.NoError(t, json.Unmarshal([]byte(output), &schema))
	algorithm := schema.Definitions["limits"].Properties["algorithm"]
	require.NotEmpty(t, algorithm.Description)
	require.JSONEq(t, `"sliding"`, string(algorithm.Default))
	require.Contains(t, algorithm.AnyOf[0].Enum, json.RawMessage(`"bucket"`))
}
