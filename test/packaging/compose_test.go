package packaging

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestComposeFile(t *testing.T) {
	var project struct {
		Services map[string]struct {
			Command []string
			Configs []struct{ Source, Target string }
		}
		Configs map[string]struct{ Content string }
	}
	rendered := shell{t: t, dir: root}.run("docker-compose", "-f", "examples/compose.yaml", "config", "--format", "json")
	require.NoError(t, json.Unmarshal([]byte(rendered), &project))
	require.Equal(t, []string{"api", "redis", "sluice-a", "sluice-b"}, slices.Sorted(maps.Keys(project.Services)))

	for _, replica := range []string{"sluice-a", "sluice-b"} {
		configs := project.Services[replica].Configs
		require.Len(t, configs, 1)
		require.Equal(t, "/etc/sluice/policy.yaml", configs[0].Target)
		content := project.Configs[configs[0].Source].Content
		_, err := policy.Load(sluicetest.WritePolicy(t, content))
		require.NoError(t, err)
		require.Contains(t, content, "url: redis://redis:")
		require.Contains(t, content, "upstream: http://api"+project.Services["api"].Command[1]+"\n")
	}
}
