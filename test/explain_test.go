package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/proxy"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// explainer has the variables that test policies read. Nothing is called at these addresses.
func explainer(t *testing.T) operator {
	return operator{t, sluicetest.Env{"LISTEN": "127.0.0.1:8080", "UPSTREAM": "http://127.0.0.1:8081", "REDIS_URL": "memory"}}
}

func TestExplainShowsWhatARequestGets(t *testing.T) {
	t.Parallel()
	o, policy := explainer(t), sluicetest.WritePolicy(t, sluicetest.Reference(t))
	rows := func(args ...string) (rows []string) {
		for line := range strings.Lines(o.run(0, append([]string{"explain", policy}, args...)...)) {
			rows = append(rows, strings.Join(strings.Fields(line), " "))
		}
		return rows
	}
	assert.Subset(t, rows("post", "http://api.example.com/API/v2/projects/007/sync/", "-H", from("203.0.113.7"), "--from", "10.0.0.1"), []string{
		"server api", "client 203.0.113.7", "route POST /api/v2/projects/{id:int}/sync", "route /api/*",
		"limit client, 100/s sliding, key 203.0.113.7", "limit sync, 5/m sliding, key 7", "lock project-sync:7", "invalidates project:7",
		"upstream http://127.0.0.1:8081",
	})
	assert.Subset(t, rows("GET", "/api/v2/projects/7/external", "-H", from("203.0.113.7"), "--from", "198.51.100.1"),
		[]string{"client 198.51.100.1", "cache tag project:7"})
	assert.Contains(t, rows("POST", "/api/v2/projects"), "invalidates project:{created}")
	assert.Contains(t, rows("GET", "/\x1b[2J"), "route none matches, so the request is only forwarded")
	assert.Contains(t, rows("GET", "/api/../x")[2], "refused Bad Request")
	assert.Contains(t, o.run(1, "explain", policy, "GET", "/", "-H", "no colon"), "-H 'Name: value'")
}

func TestExplainAgreesWithARunningReplica(t *testing.T) {
	t.Parallel()
	replica := sluicetest.Start(t, sluicetest.Routes(operatedRoutes), sluicetest.Env{"UPSTREAM": sluicetest.NewUpstream(t, nil).URL})
	explain := func(method, target, header string) proxy.Explanation {
		return printedJSON[proxy.Explanation](operator{t, replica.Env}, "explain", replica.PolicyPath, method, sluicetest.Host+target, "-H", header)
	}
	for i, target := range []string{"/client", "/secret", "/named/a%1Bb", "/jobs/a:b"} {
		header := []string{from("2001:db8::7"), "X-Key: hunter2"}[i%2]
		replica.Post(target, header).Expect(200)
		replica.Post(target, header)
		key := replica.AwaitLogs(i+1, sluicetest.Log{"msg": "request refused"})[i]["key"]
		if e := explain("POST", target, header); e.Lock != nil {
			assert.Equal(t, key, *e.Lock)
		} else {
			require.Len(t, e.Limits, 1)
			assert.Equal(t, key, e.Limits[0].Key)
		}
	}

	awaitHit(t, replica, "/pages/1", "User-Agent: one")
	cacheKey := func(header string) string { return explain("GET", "/pages/1", header).Cache.Key }
	for _, header := range []string{"User-Agent: one", "Authorization: Bearer hunter2"} {
		assert.Equal(t, replica.Get("/pages/1", header).Hit(), cacheKey(header) == cacheKey("User-Agent: one"), header)
	}
}

func TestExplainFindsTheServer(t *testing.T) {
	t.Parallel()
	o, policy := explainer(t), sluicetest.WritePolicy(t, `servers:
  inner: {listen: "127.0.0.1:8001", upstream: "${UPSTREAM}"}
  outer: {listen: "127.0.0.1:8002", upstream: "${UPSTREAM}"}`)
	assert.Equal(t, "outer", printedJSON[proxy.Explanation](o, "explain", policy, "GET", "http://localhost:8002?q").Server)
	assert.Equal(t, "inner", printedJSON[proxy.Explanation](o, "explain", policy, "GET", "/", "--server", "inner").Server)
	assert.Contains(t, o.run(1, "explain", policy, "GET", "/"), "--server: inner, outer")
}
