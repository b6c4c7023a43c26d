package projectapi_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/examples/projectapi"
	"github.com/sluice-proxy/sluice/internal/testenv"
)

func start(t *testing.T, config projectapi.Config) *projectapi.Server {
	t.Helper()
	config.Addr = "127.0.0.1:0"
	api, err := projectapi.Start(config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, api.Close()) })
	return api
}

// call sends "METHOD PATH [BODY]", checks the status, and returns the answer's header.
func call(t *testing.T, api *projectapi.Server, line string, header http.Header, want int) http.Header {
	t.Helper()
	method, rest, _ := strings.Cut(line, " ")
	path, body, _ := strings.Cut(rest, " ")
	request, err := http.NewRequestWithContext(t.Context(), method, api.URL()+path, strings.NewReader(body))
	require.NoError(t, err)
	request.Header = header
	answer, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	require.Equal(t, want, answer.StatusCode, line)
	if want >= 400 {
		require.Zero(t, answer.ContentLength, "errors have empty bodies")
	}
	return answer.Header
}

func TestProjectsAreCreatedOnceAndChangedByVersion(t *testing.T) {
	t.Parallel()
	api := start(t, projectapi.Config{})
	call(t, api, "GET /api/v2/projects/3", nil, 404)
	call(t, api, "POST /api/v2/projects {}", nil, 400)
	location := call(t, api, `POST /api/v2/projects {"externalId":"COMET"}`, nil, 201).Get("Location")
	call(t, api, `POST /api/v2/projects {"externalId":"COMET"}`, nil, 409)

	etag := call(t, api, "GET "+location, nil, 200).Values("ETag")
	call(t, api, "GET "+location, http.Header{"If-None-Match": etag}, 304)
	call(t, api, "PATCH "+location+` {"name":"Comet"}`, http.Header{"If-Match": etag}, 200)
	call(t, api, "PATCH "+location+` {"name":"Late"}`, http.Header{"If-Match": etag}, 412)
	require.Equal(t, 3, api.Calls(projectapi.GetProject))
}

func TestLookupsReportTheStateOfTheSDLCSystem(t *testing.T) {
	t.Parallel()
	api := start(t, projectapi.Config{})
	call(t, api, "GET /api/v2/projects/1/external", nil, 200)
	call(t, api, "GET /api/v2/projects/2/external", nil, 404)
	api.SDLC.FailWith(429)
	require.NotEmpty(t, call(t, api, "GET /api/v2/projects/1/external", nil, 503).Get("Retry-After"))
	api.SDLC.FailWith(500)
	call(t, api, "GET /api/v2/projects/1/external", nil, 502)
	require.Equal(t, 4, api.SDLC.Calls())
}

func TestSyncFreesItsLockWhenItEnds(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 1)
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls <- r.Method + " " + r.URL.Path
		w.WriteHeader(http.StatusNoContent)
	}))
	t.Cleanup(admin.Close)
	api := start(t, projectapi.Config{AdminURL: admin.URL, SyncTime: time.Millisecond})

	call(t, api, "POST /api/v2/projects/1/sync", http.Header{"Sluice-Lock-Token": {"abc"}}, 202)
	select {
	case got := <-calls:
		require.Equal(t, "DELETE /locks/abc", got)
	case <-time.After(testenv.Patience):
		t.Fatal("the lock was not freed")
	}
}

func TestFullQueueRefusesSyncs(t *testing.T) {
	t.Parallel()
	api := start(t, projectapi.Config{SyncTime: time.Hour, QueueSize: 1})
	call(t, api, "POST /api/v2/projects/1/sync", nil, 202)
	require.NotEmpty(t, call(t, api, "POST /api/v2/projects/2/sync", nil, 503).Get("Retry-After"))
	require.NoError(t, api.Syncs()[0].Finish(t.Context()), "with no token there is nothing to free")
	call(t, api, "POST /api/v2/projects/2/sync", nil, 202)
}
