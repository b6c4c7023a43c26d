package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestUntrustedPeerCannotChooseItsAddress(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		upstream := sluicetest.NewUpstream(t, nil)
		a, b := store.Start(t, sluicetest.Reference(t, "100/s", "3/m", "[private]", "[192.0.2.0/24]"), upstream.URL)
		for i, status := range []int{200, 200, 200, 429} {
			claim := fmt.Sprint("203.0.113.", i)
			either(i, a, b).Get(project, from(claim), "X-Real-IP: "+claim, "Forwarded: for="+claim).Expect(status)
		}
		for _, request := range upstream.Requests() {
			require.Equal(t, []string{"127.0.0.1"}, request.Header.Values("X-Forwarded-For"))
			require.NotContains(t, request.Header.Get("Forwarded"), "203.0.113.")
		}
	})
}

func TestClientBehindATrustedProxyCannotChooseItsAddress(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "3/m")
		s.a.Get(project, from("198.51.100.1, 203.0.113.7")).Expect(200)
		s.b.Get(project, from("198.51.100.2, 203.0.113.7, 10.0.0.1")).Expect(200)
		s.a.Get(project, from("198.51.100.3"), from("203.0.113.7")).Expect(200)
		s.b.Get(project, from("10.0.0.2, 203.0.113.7")).Expect(429)
	})
}

func TestSpellingsOfOneAddressShareABudget(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		s := startSite(t, store, "100/s", "2/m")
		for _, clients := range [][]string{
			{"203.0.113.7:50001", "::ffff:203.0.113.7", "203.0.113.7", "203.0.113.8:50001"},
			{"[2001:db8::7]:50001", "2001:DB8::8", "2001:db8::7", "[2001:db8:1::8]:1"},
			{"198.51.100.7, ::ffff:10.0.0.1", "198.51.100.7", "198.51.100.7", "198.51.100.8, ::ffff:10.0.0.1"},
		} {
			for i, status := range []int{200, 200, 429, 200} {
				require.Equal(t, status, s.replica(i).Get(project, from(clients[i])).Status, clients[i])
			}
		}
	})
}

func TestIPv6PrefixOfTheLimitOrElseTheServer(t *testing.T) {
	t.Parallel()
	policy := sluicetest.Edit(t, sluicetest.Routes(`
- {match: /server, limits: [{name: wide, rate: 1/h, key: "{client_ip}"}]}
- {match: /own, limits: [{name: narrow, rate: 1/h, key: "{client_ip}", ipv6_prefix: 128}]}`),
		"    routes:", "    ipv6_prefix: 48\n    routes:")
	eachLimited(t, policy, func(_ *testing.T, l *limited) {
		l.expect([]int{200}, "/server", from("2001:db8:0:1::1"))
		l.expect([]int{429}, "/server", from("2001:db8:0:2::1"))
		l.expect([]int{200}, "/server", from("2001:db8:1::1"))
		l.expect(passes(1), "/own", from("2001:db8::1"))
		l.expect(passes(1), "/own", from("2001:db8::2"))
	})
}
