package sluicetest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples"
)

// PatientRedis is the redis.timeout of test policies. The default is short enough for a busy
// machine to look like an outage, which would switch off what the test is checking.
const PatientRedis = "timeout: 20s"

// Reference returns examples/policy.yaml, made ready by [Published].
func Reference(t testing.TB, edits ...string) string {
	t.Helper()
	return Published(t, examples.Policy, edits...)
}

// Published returns a policy from the examples or the manual with a test's addresses and
// PatientRedis. Edits are pairs of old and new text, as in "lease: 60s", "lease: 1s".
func Published(t testing.TB, policy string, edits ...string) string {
	t.Helper()
	return Edit(t, Readdress(t, policy), append([]string{"redis:\n", "redis:\n  " + PatientRedis + "\n"}, edits...)...)
}

// Readdress puts ${LISTEN} and ${UPSTREAM} in place of the addresses that published policies use.
func Readdress(t testing.TB, policy string) string {
	t.Helper()
	return Edit(t, policy, ":8080", "${LISTEN}", "http://127.0.0.1:8081", "${UPSTREAM}")
}

// Edit replaces old with new text, pair by pair. Old text that is not there fails the test.
func Edit(t testing.TB, policy string, edits ...string) string {
	t.Helper()
	for pair := range slices.Chunk(edits, 2) {
		require.Contains(t, policy, pair[0])
		policy = strings.ReplaceAll(policy, pair[0], pair[1])
	}
	return policy
}

// Routes returns a policy with one server, "api", that trusts loopback and has these routes: the
// lines of a YAML list, not indented.
func Routes(routes string) string {
	return `
servers:
  api:
    listen: ${LISTEN}
    upstream: ${UPSTREAM}
    trusted_proxies: [loopback]
    routes:
` + strings.ReplaceAll("\n"+routes, "\n", "\n      ")
}

// Complete adds the redis, admin and log sections that a replica under test needs, where the policy
// has none. They go last, so the policy's own lines keep their numbers.
func Complete(policy string) string {
	for _, section := range [][2]string{
		{"redis", "url: ${REDIS_URL}\n  " + PatientRedis},
		{"admin", "listen: ${ADMIN_LISTEN}"},
		{"log", "level: debug"},
	} {
		if heading := "\n" + section[0] + ":"; !strings.Contains("\n"+policy, heading) {
			policy += heading + "\n  " + section[1] + "\n"
		}
	}
	return policy
}
