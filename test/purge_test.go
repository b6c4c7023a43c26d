package test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

var taggedPages = sluicetest.Routes(`- {match: "/projects/{id:int}/*", cache: {ttl: {200: 5m}, tags: ["project:{id}"]}}
- {match: /mine, cache: {ttl: {200: 5m}, tags: ["user:{query.user}"]}}
- {match: /about, cache: {ttl: {200: 5m}}}`)

func TestPurgeDropsWhatItNamesOnEveryReplica(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		a, b := store.Start(t, taggedPages, sluicetest.NewUpstream(t, nil).URL)
		pages := []string{"/projects/1/a", "/projects/01/A/?q=1", "/projects/1/b", "/projects/2/a", "/mine?user=Ann", "/about", "/About/?q=1"}
		for query, dropped := range map[string][]string{
			"tag=project:1":               pages[:3],
			"tag=project:1&tag=project:2": pages[:4],
			"tag=user:Ann":                pages[4:5],
			"tag=project:3":               nil,
			"path=/projects/1/a":          pages[:2],
			"path=/about%3Fq=2":           pages[5:],
			"path=/about&tag=user:Ann":    pages[4:],
			"all=true":                    pages,
		} {
			for _, reader := range []*sluicetest.Replica{a, b} {
				for _, page := range pages {
					a.Get(page)
					require.True(t, b.Get(page).Hit(), page)
				}
				a.Admin.Post("/purge?" + query).Expect(204)
				for _, page := range pages {
					assert.Equal(t, !slices.Contains(dropped, page), reader.Get(page).Expect(200).Hit(), "%s after %s", page, query)
				}
			}
		}
	})
}

func TestRefusedPurgeDropsNothing(t *testing.T) {
	t.Parallel()
	policy := taggedPages + "\nadmin: {listen: \"${ADMIN_LISTEN}\", token: a-token-for-operators}\n"
	a, _ := sluicetest.Store{}.Start(t, policy, sluicetest.NewUpstream(t, nil).URL)
	const token = "Authorization: Bearer a-token-for-operators"
	a.Get("/about")
	for _, query := range []string{"", "all=false", "path=about", "path=/*", "path=/about&path=/a/../b"} {
		a.Admin.Post("/purge?"+query, token).Expect(400)
	}
	a.Admin.Get("/purge?all=true", token).Expect(405)
	a.Admin.Post("/purge?all=true").Expect(401)
	a.Admin.Post("/purge?all=true", "Authorization: Bearer another").Expect(401)
	require.True(t, a.Get("/about").Hit())

	a.Admin.Post("/purge?all=true", token).Expect(204)
	require.False(t, a.Get("/about").Hit())
}
