package test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestBucketAllowsItsBurstAndRefusesWithItsStatus(t *testing.T) {
	t.Parallel()
	eachLimited(t, limitedBy("{name: client, rate: 60/d, algorithm: bucket, burst: 3, status: 503}"), func(t *testing.T, l *limited) {
		refusal := l.expect([]int{200, 200, 200, 503}, "/")
		requireProblem(t, refusal, 503)
		require.InDelta(t, (24 * time.Minute).Seconds(), retryAfter(t, refusal).Seconds(), 60)
	})
}

func TestFixedQuotaEndsAtMidnightUTC(t *testing.T) {
	t.Parallel()
	eachLimited(t, limitedBy("{name: quota, rate: 2/d, algorithm: fixed}"), func(t *testing.T, l *limited) {
		midnight := nextMidnight()
		require.WithinDuration(t, midnight, time.Now().Add(retryAfter(t, l.expect(passes(2), "/"))), 30*time.Second)
	})
}

func TestOnlyMissesCount(t *testing.T) {
	t.Parallel()
	policy := sluicetest.Routes("- {match: /*, cache: {ttl: {200: 1h}}, limits: [{name: calls, rate: 2/h, count: misses}]}")
	eachLimited(t, policy, func(t *testing.T, l *limited) {
		l.expect([]int{200, 200, 200, 200}, "/first")
		l.expect([]int{200}, "/second")
		l.expect([]int{429, 429}, "/third")
		require.True(t, l.expect([]int{200, 200}, "/first").Hit())
		require.Equal(t, 2, l.upstream.Calls())
	})
}

func TestExemptClientsAreNotCounted(t *testing.T) {
	t.Parallel()
	eachLimited(t, limitedBy("{name: all, rate: 1/h, exempt: [192.0.2.0/24]}"), func(t *testing.T, l *limited) {
		l.expect([]int{200, 200}, "/", from("192.0.2.9"))
		l.expect(passes(1), "/", from("203.0.113.7"))
		require.Empty(t, l.expect([]int{200}, "/", from("192.0.2.9")).Header.Get("RateLimit"))
	})
}

func TestTiersChooseTheRate(t *testing.T) {
	t.Parallel()
	policy := sluicetest.Routes(`
- {match: /plan, limits: [{name: plan, rate: 1/h, key: "{client_ip}", tiers: {by: "{header.X-Plan}", rates: {pro: 3/h}}}]}
- {match: /key, limits: [{name: key, rate: 1/h, key: "{header.X-Key}", tiers: {rates: {plain: 2/h, "` + hashOfSecret("hidden") + `": 3/h}}}]}`)
	eachLimited(t, policy, func(t *testing.T, l *limited) {
		l.expect(passes(1), "/plan", from("203.0.113.7"), "X-Plan: other")
		upgraded := l.expect(passes(2), "/plan", from("203.0.113.7"), "X-Plan: pro")
		require.Equal(t, `"plan";q=3;w=3600`, upgraded.Header.Get("RateLimit-Policy"))
		l.expect(passes(1), "/key", "X-Key: other")
		l.expect(passes(2), "/key", "X-Key: plain")
		l.expect(passes(3), "/key", "X-Key: hidden")
		l.expect(passes(1), "/key", "X-Key: "+hashOfSecret("hidden")) // knowing the hash earns nothing
	})
}

func TestDryRunOnlyCounts(t *testing.T) {
	t.Parallel()
	eachLimited(t, limitedBy("{name: trial, rate: 2/h, dry_run: true}"), func(t *testing.T, l *limited) {
		last := l.expect([]int{200, 200, 200, 200, 200}, "/")
		for _, name := range []string{"RateLimit", "RateLimit-Policy", "Retry-After"} {
			require.Empty(t, last.Header.Values(name))
		}
		require.EqualValues(t, 3, l.decisions("would_refuse"))
	})
}

func TestOneNameOnSeveralRoutesIsOneBudgetChargedOnce(t *testing.T) {
	t.Parallel()
	policy := sluicetest.Routes(`
- {match: /a/*, limits: [{name: shared, rate: 3/h}]}
- {match: /a/both, limits: [{name: shared, rate: 3/h}]}
- {match: /b, limits: [{name: shared, rate: 3/h}]}`)
	eachLimited(t, policy, func(_ *testing.T, l *limited) {
		l.expect([]int{200}, "/a/both")
		l.expect(passes(2), "/b")
		l.expect([]int{429}, "/a/other")
	})
}

func TestKeysFromTheRequestStaySecret(t *testing.T) {
	t.Parallel()
	policy := sluicetest.Routes(`
- {match: /header, limits: [{name: header, rate: 1/h, key: "{header.X-Key}"}]}
- {match: /query, limits: [{name: query, rate: 1/h, key: "{query.key}"}]}
- {match: /cookie, limits: [{name: cookie, rate: 1/h, key: "{cookie.key}"}]}`)
	eachLimited(t, policy, func(t *testing.T, l *limited) {
		for _, secret := range []string{"opensesame1", "opensesame2"} {
			l.expect(passes(1), "/header", "X-Key: "+secret)
			l.expect(passes(1), "/query?key="+secret)
			l.expect(passes(1), "/cookie", "Cookie: other=1; key="+secret)
		}
		l.b.AwaitLogs(3, sluicetest.Log{"msg": "request refused", "key": hashOfSecret("opensesame2")})
		require.NotContains(t, l.a.Output()+l.b.Output(), "opensesame")
		if redis := l.store.Redis; redis != nil {
			var stored []string
			for name := range keys(t, redis, "limit") {
				stored = append(append(stored, name), redis.Client().HKeys(t.Context(), name).Val()...)
			}
			require.Contains(t, stored, hashOfSecret("opensesame1"))
			require.NotContains(t, strings.Join(stored, " "), "opensesame")
		}
	})
}

func TestPreflightCountsOnlyWhereItCanHaveTheKey(t *testing.T) {
	t.Parallel()
	policy := limitedBy(`{name: key, rate: 1/h, key: "{header.X-Key}"}, {name: client, rate: 3/h, key: "{client_ip}"}`)
	eachLimited(t, policy, func(_ *testing.T, l *limited) {
		for i, status := range passes(3) {
			either(i, l.a, l.b).Do(http.MethodOptions, "/", "", "Origin: https://app.example.com", "Access-Control-Request-Method: GET").Expect(status)
		}
		l.expect(passes(1), "/", from("203.0.113.7"))
	})
}

func TestRateLimitFieldsShowThatARefusalChargesNothing(t *testing.T) {
	t.Parallel()
	policy := limitedBy(`{name: log, rate: 5/h}, {name: tokens, rate: 4/d, algorithm: bucket}, {name: busy, concurrent: 9}, {name: tight, rate: 1/h}`)
	eachLimited(t, policy, func(t *testing.T, l *limited) {
		first := l.expect([]int{200}, "/").Header
		require.Equal(t, `"log";q=5;w=3600, "tokens";q=4;w=86400, "busy";q=9;qu="concurrent-requests", "tight";q=1;w=3600`, first.Get("RateLimit-Policy"))
		require.Equal(t, `"log";r=4;t=3600, "tokens";r=3;t=21600, "busy";r=8, "tight";r=0;t=3600`, first.Get("RateLimit"))

		refusal := l.expect([]int{429, 429, 429}, "/").Header
		require.Regexp(t, `^"log";r=4;t=\d+, "tokens";r=3;t=\d+, "busy";r=[89], "tight";r=0;t=`+refusal.Get("Retry-After")+`$`, refusal.Get("RateLimit"))
	})
}
