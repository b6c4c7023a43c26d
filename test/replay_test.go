package test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/jwttest"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func writeLog(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "access.log")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

type replayReport struct {
	Requests, Unreadable int
	Limits               []struct {
		Name    string
		Judged  bool
		Refused float64
	}
	Caches []struct{ Hits int }
	Locks  []struct{ Refused int }
}

// replayOwnLog replays all that a replica has printed, on its own policy.
func replayOwnLog(t *testing.T, r *sluicetest.Replica, requests int) (report replayReport) {
	t.Helper()
	r.AwaitLogs(requests, sluicetest.Log{"msg": "request"})
	output, code := sluicetest.Run(t, r.Env, "replay", r.PolicyPath, writeLog(t, r.Output()), "--json")
	require.Zero(t, code, output)
	require.NoError(t, json.Unmarshal([]byte(output), &report))
	require.Equal(t, []int{requests, 0}, []int{report.Requests, report.Unreadable})
	return report
}

func TestReplayingSluicesLogGivesItsRefusalsAndHits(t *testing.T) {
	t.Parallel()
	key := jwttest.NewKey("HS256", "")
	policy := sluicetest.Edit(t, sluicetest.Routes(`
- {match: /*, limits: [{name: user, rate: 30/h, key: "{jwt.sub|client_ip}", tiers: {by: "{jwt.plan}", rates: {pro: 38/h}}}]}
- match: GET /items/{id:int}
  cache: {ttl: 1h, shared: anonymous, tags: ["item:{id}"]}
  limits: [{name: misses, rate: 42/h, key: "{header.X-Api-Key}", count: misses}]
- {match: "PUT /items/{id:int}", invalidate: ["item:{id}"]}
- {match: POST /login, limits: [{name: logins, rate: 3/h, key: "{form.name:lower}", refund: 2xx}]}
- {match: POST /chat, limits: [{name: tokens, rate: 500/100d, algorithm: bucket, key: "{query.team}", cost: "{json.max|50}", final_cost: "{answer.header.X-Used}"}]}`),
		"    routes:", "    jwt: {secret: "+key.Secret+"}\n    routes:") + "\nlog: {access: true}"
	upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		if w.Header().Set("X-Used", r.URL.Query().Get("used")); r.URL.Path == "/items/0" {
			w.Header().Set("Cache-Control", "no-store")
		}
		answerAsQueried(w, r)
	})
	r := sluicetest.Start(t, policy, sluicetest.Env{"UPSTREAM": upstream.URL})

	callers := []string{from("203.0.113.1"), from("2001:db8::1")}
	for i, plan := range []string{"pro", "free", "pro", ""} {
		callers = append(callers, "Authorization: Bearer "+key.Mint(jwttest.Standard(fmt.Sprint("secret-user", i), time.Now().Add(time.Hour)).With(jwttest.Members{"plan": plan})))
	}
	const requests = 360
	random, hits := rand.New(rand.NewPCG(7, 7)), 0
	for range requests {
		caller, n := callers[random.IntN(len(callers))], random.IntN(3)
		switch kind := random.IntN(20); {
		case kind < 13:
			if r.Get(fmt.Sprint("/items/", n, "?page=", random.IntN(2)), caller, fmt.Sprint("X-Api-Key: secret-key", random.IntN(2))).Hit() {
				hits++
			}
		case kind < 14:
			r.Do([]string{"PUT", "POST"}[n%2], fmt.Sprint("/items/", n, "?_method=PUT"), "", caller)
		case kind < 17:
			r.Do("POST", fmt.Sprint("/login?status=", []int{200, 401, 401}[n]), "name="+[]string{"secret-a", "SECRET-A", "secret-b"}[random.IntN(3)], caller)
		default:
			r.Do("POST", fmt.Sprint("/chat?team=", n%2, "&used=", random.IntN(90)), fmt.Sprintf(`{"max": %d}`, random.IntN(200)), caller)
		}
	}
	report := replayOwnLog(t, r, requests)
	require.NotContains(t, strings.ToLower(r.Output()), "secret-")
	assert.Equal(t, []int{4, hits}, []int{len(report.Limits), report.Caches[0].Hits})
	assert.Positive(t, hits)
	for _, l := range report.Limits {
		assert.True(t, l.Judged, l.Name)
		assert.Positive(t, l.Refused, l.Name)
		assert.InDelta(t, r.Metric("sluice_limit_decisions_total", `decision="refused"`, `limit="`+l.Name+`"`), l.Refused, 0, l.Name)
	}
}

func TestReplayFollowsWhatTheUpstreamDid(t *testing.T) {
	t.Parallel()
	policy := sluicetest.Routes(`
- {match: "GET /items/{id}", cache: {ttl: 1h, shared: true, vary: [], client_refresh: true}}
- {match: GET /shaky, cache: {ttl: 1ms, shared: true, vary: [], stale_if_error: 1h}}
- {match: POST /jobs, lock: {key: job, lease: 1h}}
- {match: POST /away, lock: {key: away, lease: 1h}, upstream: "http://`+testenv.FreeAddr(t)+`"}
- {match: "/names/{name}", limits: [{name: names, rate: 1/h, key: "{name}"}]}`) + "\nlog: {access: true}"
	upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Location", r.URL.Query().Get("made")); {
		case r.URL.Path == "/jobs":
			panic(http.ErrAbortHandler)
		case r.Header.Get("X-Fail") != "":
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			answerAsQueried(w, r)
		}
	})
	r := sluicetest.Start(t, policy, sluicetest.Env{"UPSTREAM": upstream.URL})

	requests := 0
	send := func(method, target string, headers ...string) sluicetest.Answer {
		requests++
		defer r.AwaitLogs(requests, sluicetest.Log{"msg": "request"}) // so that no two overlap in the log
		return r.Do(method, target, "", headers...)
	}
	for i, language := range []string{"da", "fi", "da", "sv"} {
		require.Equal(t, i == 2, send("GET", "/items/1?Vary=X-Language", "X-Language: "+language).Hit())
		require.False(t, send("GET", "/items/2", "Cache-Control: no-cache").Hit())
		require.False(t, send("GET", "/items/3").Hit())
		send("POST", "/items?made=items/3")
	}
	send("GET", "/shaky")
	time.Sleep(2 * time.Millisecond) // The entry has then expired, however slow the machine is.
	require.Contains(t, send("GET", "/shaky", "X-Fail: 1").Header.Get("Cache-Status"), "stale-if-error")
	send("POST", "/jobs").Expect(502)
	send("POST", "/jobs").Expect(409)
	send("POST", "/away").Expect(502)
	send("POST", "/away").Expect(502)
	for _, name := range []string{"\xfe", "\xff"} {
		r.Raw("GET /names/" + name + " HTTP/1.1\r\nHost: api\r\n\r\n").Expect(200)
		requests++
	}

	report := replayOwnLog(t, r, requests)
	assert.Equal(t, []int{1, 1}, []int{report.Caches[0].Hits, report.Caches[1].Hits})
	assert.Equal(t, []int{1, 0}, []int{report.Locks[0].Refused, report.Locks[1].Refused})
	assert.Zero(t, report.Limits[0].Refused)
}

func TestTheREADMEShowsWhatReplayPrints(t *testing.T) {
	t.Parallel()
	output, code := sluicetest.Run(t, sluicetest.Env{"REDIS_URL": "memory"}, "replay", "../examples/policy.yaml", "../examples/access.log")
	require.Zero(t, code, output)
	shown := captures(t, `(?s)sluice replay examples/policy.yaml examples/access.log\n(.*?)`+"```", readFile(t, "../README.md"))[0]
	for part := range strings.SplitSeq(shown, "...\n") {
		assert.Contains(t, output, part)
	}
}

func TestReplayKeepsALogsTextAsText(t *testing.T) {
	t.Parallel()
	env := sluicetest.Env{"REDIS_URL": "memory"}
	log := writeLog(t, "192.0.2.1 - - [05/Nov/2026:09:00:00 +0000] \"GET /\\xC2\\x9B2J\\xE2\\x80\\xAE HTTP/1.1\" 200 1\n\x1b[2Jgarbage\n")
	output, code := sluicetest.Run(t, env, "replay", "../examples/policy.yaml", log)
	require.Zero(t, code, output)
	assert.Contains(t, output, `access.log:2: "\x1b[2Jgarbage"`)
	assert.NotRegexp(t, `[^\n -~]`, output)
	output, _ = sluicetest.Run(t, env, "replay", "../examples/policy.yaml", log, "--json")
	assert.Contains(t, output, `"GET /\u009b2J\u202e"`)
	output, _ = sluicetest.Run(t, env, "replay", "../examples/policy.yaml", "\x1b[2J.log")
	assert.Contains(t, output, `\x1b[2J.log`)

	output, code = sluicetest.Run(t, env, "replay", "../examples/policy.yaml", writeLog(t, "garbage\n"))
	assert.Equal(t, 1, code)
	assert.Regexp(t, "access.log.*nginx", output)
}
