package test

import (
	"encoding/json"
	"net"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

const operatedRoutes = `- {match: /client, limits: [{name: client, rate: 1/h, key: "{client_ip}"}]}
- {match: /secret, limits: [{name: secret, rate: 1/h, key: "{header.X-Key}"}]}
- {match: /trial, limits: [{name: trial, rate: 1/h, dry_run: true}]}
- {match: "/named/{id}", limits: [{name: named, rate: 1/h, key: "{id}"}]}
- {match: "GET /pages/{id}", cache: {ttl: {200: 1h}, tags: ["page:{id}"]}}
- {match: "POST /jobs/{id}", lock: {key: "job:{id}", lease: 10m, hold_on: [2xx]}, invalidate: ["page:{id}"]}`

// operator runs commands in one environment.
type operator struct {
	t   *testing.T
	env sluicetest.Env
}

func operatorOf(t *testing.T, replica *sluicetest.Replica) operator {
	return operator{t, sluicetest.Env{"SLUICE_ADMIN": replica.Admin.Addr}}
}

// run checks the exit code, and that nothing is printed that a terminal might obey.
func (o operator) run(code int, args ...string) string {
	o.t.Helper()
	output, exited := sluicetest.Run(o.t, o.env, args...)
	require.Equal(o.t, code, exited, "%q: %q", args, output)
	assert.False(o.t, strings.ContainsFunc(output, func(c rune) bool { return c != '\n' && !unicode.IsPrint(c) }), "%q", output)
	return output
}

func printedJSON[T any](o operator, args ...string) (value T) {
	o.t.Helper()
	require.NoError(o.t, json.Unmarshal([]byte(o.run(0, append(args, "--json")...)), &value))
	return value
}

const operatorToken = "an-operators-token-for-tests"

// startWithAdmin binds the admin listener to host. The replica's Admin client connects on loopback.
func startWithAdmin(t *testing.T, routes, host, token string, env sluicetest.Env) *sluicetest.Replica {
	t.Helper()
	env["ADMIN_LISTEN"] = testenv.FreeAddr(t)
	_, port, err := net.SplitHostPort(env["ADMIN_LISTEN"])
	require.NoError(t, err)
	policy := sluicetest.Routes(routes) + "\nadmin:\n  listen: " + net.JoinHostPort(host, port) + "\n"
	if token != "" {
		policy += "  token: " + token + "\n"
	}
	return sluicetest.Start(t, policy, env)
}
