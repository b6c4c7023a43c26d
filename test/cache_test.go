package test

import (
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func TestClientGetsOnlyAnEncodingThatItAccepts(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		const text = "a body worth compressing"
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/with-vary" {
				w.Header().Set("Vary", "Accept-Encoding")
			}
			if r.Header.Get("Accept-Encoding") != "gzip" {
				_, _ = io.WriteString(w, text)
				return
			}
			w.Header().Set("Content-Encoding", "gzip")
			packer := gzip.NewWriter(w)
			_, _ = io.WriteString(packer, text)
			_ = packer.Close()
		})
		a, b := store.Start(t, cacheEverything, upstream.URL)
		for _, target := range []string{"/with-vary", "/without-vary"} {
			require.Equal(t, "gzip", awaitHit(t, a, target, "Accept-Encoding: gzip").Header.Get("Content-Encoding"))
			for _, plain := range []sluicetest.Answer{
				a.Get(target),
				b.Get(target),
				b.Get(target, "Accept-Encoding: identity"),
				b.Get(target, "Accept-Encoding: gzip;q=0"),
			} {
				require.Equal(t, text, plain.Expect(200).Body)
				require.Empty(t, plain.Header.Get("Content-Encoding"))
			}
		}
	})
}

func TestSetCookieNeverReachesASecondClient(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		var sessions atomic.Int64
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
			session := sessions.Add(1)
			if session == 1 {
				time.Sleep(200 * time.Millisecond) // A slow fetch, for the other clients to wait on.
			}
			w.Header().Set("Set-Cookie", fmt.Sprint("session=", session))
		})
		a, b := store.Start(t, cacheEverything, upstream.URL)
		answers := sluicetest.Together(t, 10, func(i int) (sluicetest.Answer, error) {
			return either(i, a, b).Try("GET", "/login", "")
		})
		cookies := map[string]bool{}
		for _, answer := range append(answers, a.Get("/login"), b.Get("/login")) {
			cookies[answer.Expect(200).Header.Get("Set-Cookie")] = true
		}
		require.Len(t, cookies, 12)
		require.NotContains(t, cookies, "")
	})
}

func TestEachCallerGetsItsOwnAnswer(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		callers := []string{
			"Authorization: Bearer secret-1", "Authorization: Bearer secret-2",
			"X-Api-Key: secret-1", "X-Api-Key: secret-2",
			"Cookie: id=secret-1", "X-Forwarded-User: secret-1",
		}
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			for _, name := range []string{"Authorization", "X-Api-Key", "Cookie", "X-Forwarded-User"} {
				if value := r.Header.Get(name); value != "" {
					_, _ = io.WriteString(w, name+": "+value)
				}
			}
		})
		a, b := store.Start(t, cacheEverything, upstream.URL)
		for _, replica := range []*sluicetest.Replica{a, b} {
			for _, caller := range callers {
				require.Equal(t, caller, awaitHit(t, replica, "/me", caller).Expect(200).Body)
			}
			require.Empty(t, awaitHit(t, replica, "/me").Expect(200).Body)
			require.NotContains(t, replica.Output(), "secret-")
		}
		if store.Redis != nil {
			for key := range keys(t, store.Redis, "") {
				require.NotContains(t, key, "secret-")
			}
		}
	})
}

func TestTargetsAreForwardedAsSentAndShareNoEntry(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		upstream := sluicetest.NewUpstream(t, nil)
		a, b := store.Start(t, cacheEverything, upstream.URL)
		for _, target := range []string{
			"/q?b=1&a=2", "/q?a=2&b=1", "/q?sort=name&sort=date", "/q?sort=date&sort=name", "/q?a=%7e;b=%zz",
			"/f/a%2Fb%2Bc", "/f/a/b+c", "/f/a//b", "/f/a/b", "//f/b", "/f/b",
		} {
			miss := a.Get(target).Expect(200)
			require.False(t, miss.Hit(), target)
			require.Equal(t, target, miss.Body)
			require.Equal(t, target, awaitHit(t, b, target).Body)
		}
	})
}

func TestWriteInvalidatesItsOwnPathInEverySpelling(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		a, b := store.Start(t, cacheEverything, sluicetest.NewUpstream(t, nil).URL)
		spellings := []string{"/notes/a", "/notes/a?draft=1", "/notes//a/", "/notes/%61"}
		for _, target := range append(spellings, "/notes/b") {
			awaitHit(t, b, target)
		}
		a.Do("PUT", "/notes/a", "new").Expect(200)
		for _, target := range spellings {
			require.False(t, b.Get(target).Hit(), target)
		}
		require.True(t, b.Get("/notes/b").Hit())
	})
}

func TestFetchUnderWayCannotUndoAWrite(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		var version atomic.Int64
		fetching, written := make(chan struct{}), make(chan struct{})
		stall := sync.OnceFunc(func() {
			close(fetching)
			select {
			case <-written:
			case <-t.Context().Done():
			}
		})
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				version.Add(1)
				return
			}
			read := version.Load()
			stall()
			_, _ = fmt.Fprint(w, read)
		})
		a, b := store.Start(t, cacheEverything, upstream.URL)

		var reader sync.WaitGroup
		reader.Go(func() {
			answer, err := a.Try("GET", "/note", "")
			assert.NoError(t, err)
			assert.Equal(t, "0", answer.Body)
		})
		awaitSignal(t, fetching)
		b.Do("PUT", "/note", "new").Expect(200)
		close(written)
		reader.Wait()
		require.Equal(t, "1", a.Get("/note").Body)
		require.Equal(t, "1", b.Get("/note").Body)
	})
}

func TestRepeatedFieldsStaySeparateAndInOrder(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		links, cookies := []string{"</z>; rel=next", "</a>; rel=prev"}, []string{"z=1", "a=2"}
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header()["Link"] = links
			if r.URL.Path == "/cookies" {
				w.Header()["Set-Cookie"] = cookies
			}
		})
		a, b := store.Start(t, cacheEverything, upstream.URL)
		require.Equal(t, cookies, a.Get("/cookies").Header.Values("Set-Cookie"))
		require.Equal(t, links, a.Get("/links").Header.Values("Link"))
		require.Equal(t, links, awaitHit(t, b, "/links").Header.Values("Link"))
	})
}
