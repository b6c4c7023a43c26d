package test

import (
	"encoding/hex"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

var accessLogged = sluicetest.Routes(operatedRoutes) + "\nlog: {level: error, access: true}\n"

func TestAccessLogHasEachRequestAndNoSecret(t *testing.T) {
	t.Parallel()
	upstream := sluicetest.NewUpstream(t, nil)
	replica := sluicetest.Start(t, accessLogged, sluicetest.Env{"UPSTREAM": upstream.URL})
	logged := func(answer sluicetest.Answer, want sluicetest.Log) {
		t.Helper()
		assert.Subset(t, replica.AwaitLogs(1, sluicetest.Log{"msg": "request", "trace_id": answer.Header.Get("X-Trace-Id")})[0], want)
	}
	secrets := []string{"X-Key: hunter2", "Authorization: Bearer hunter2", "Cookie: id=hunter2", from("203.0.113.7")}
	logged(replica.Get("/secret;jsessionid=hunter2?key=hunter2", secrets...), sluicetest.Log{
		"client": "203.0.113.7", "method": "GET", "host": sluicetest.Host, "path": "/secret",
		"status": "200", "outcome": "forwarded", "server": "api", "route": "/secret",
	})
	logged(replica.Get("/secret", secrets...), sluicetest.Log{"status": "429", "outcome": "refused", "limit": "secret", "key": hashOfSecret("hunter2")})
	logged(awaitHit(t, replica, "/pages/1"), sluicetest.Log{"outcome": "cached"})
	logged(replica.Raw(wireHead("GET /\"}\\n")), sluicetest.Log{"path": `/"}\n`})
	logged(replica.Raw(wireHead("GET http://user:hunter2@"+sluicetest.Host+"/")), sluicetest.Log{"status": "400"})
	logged(replica.Post("/jobs/1"), sluicetest.Log{"status": "200"})
	assert.NotContains(t, replica.Output(), "hunter2")
	assert.NotContains(t, replica.Output(), lastRequest(upstream).Header.Get("Sluice-Lock-Token"))
}

func TestUnreadLogHoldsUpNeitherRequestsNorExit(t *testing.T) {
	t.Parallel()
	pipe := filepath.Join(t.TempDir(), "log")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	unread, err := os.OpenFile(pipe, os.O_RDWR, 0)
	require.NoError(t, err)
	defer unread.Close()
	replica := &sluicetest.Replica{Client: sluicetest.NewClient(t, testenv.FreeAddr(t)), Admin: sluicetest.NewClient(t, testenv.FreeAddr(t))}
	cmd := exec.Command(testenv.Program(t, "sh"), "-c", `exec "$0" run "$1" 2>"$2"`, sluicetest.Build(t, "cmd/sluice"), sluicetest.WritePolicy(t, sluicetest.Complete(accessLogged)), pipe)
	cmd.Env = []string{"LISTEN=" + replica.Addr, "ADMIN_LISTEN=" + replica.Admin.Addr, "REDIS_URL=memory", "UPSTREAM=" + sluicetest.NewUpstream(t, saying("")).URL}
	replica.Process = testenv.Start(t, cmd)
	replica.Await("it was ready", func() bool { _, err := replica.Admin.Try("GET", "/readyz", ""); return err == nil })

	sluicetest.Eventually(t, "lines were dropped", func() bool {
		for range 100 {
			replica.Get("/" + strings.Repeat("a", 15_000)).Expect(200)
		}
		return replica.Metric("sluice_log_lines_dropped_total") > 0
	})
	assert.Zero(t, replica.Stop())
}

// traced is a replica that exports its spans to a stand-in for an OTLP/HTTP collector.
type traced struct {
	*sluicetest.Replica
	upstream, collector *sluicetest.Upstream

	mu      sync.Mutex
	exports otlp.TracesData // an export request has the same encoding
}

func startTraced(t *testing.T, env sluicetest.Env) *traced {
	r := &traced{upstream: sluicetest.NewUpstream(t, nil)}
	r.collector = sluicetest.NewUpstream(t, func(_ http.ResponseWriter, export *http.Request) {
		body, _ := io.ReadAll(export.Body)
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.Equal(t, "/v1/traces", export.URL.Path)
		assert.NotContains(t, string(body), "hunter2")
		assert.NoError(t, proto.UnmarshalOptions{Merge: true}.Unmarshal(body, &r.exports))
	})
	env["UPSTREAM"], env["OTEL_EXPORTER_OTLP_ENDPOINT"] = r.upstream.URL, r.collector.URL
	r.Replica = sluicetest.Start(t, sluicetest.Routes(operatedRoutes), env)
	return r
}

// span waits for a span of an answer's trace, and returns its name, its ids and its attributes that are text.
func (r *traced) span(t *testing.T, answer sluicetest.Answer, kind otlp.Span_SpanKind) (found map[string]string) {
	t.Helper()
	sluicetest.Eventually(t, "the span was exported", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		for _, export := range r.exports.GetResourceSpans() {
			for _, s := range export.GetScopeSpans()[0].GetSpans() {
				if s.GetKind() == kind && strings.HasSuffix(hex.EncodeToString(s.GetTraceId()), answer.Header.Get("X-Trace-Id")) {
					found = map[string]string{"name": s.GetName(), "trace": hex.EncodeToString(s.GetTraceId()),
						"id": hex.EncodeToString(s.GetSpanId()), "parent": hex.EncodeToString(s.GetParentSpanId())}
					for _, a := range append(s.GetAttributes(), export.GetResource().GetAttributes()...) {
						found[a.GetKey()] = a.GetValue().GetStringValue()
					}
				}
			}
		}
		return found != nil
	})
	return found
}

func TestSpansJoinTheCallersTrace(t *testing.T) {
	t.Parallel()
	const caller, id = "00f067aa0ba902b7", "4bf92f3577b34da6a3ce929d0e0e473"
	r := startTraced(t, sluicetest.Env{"OTEL_SERVICE_NAME": "front-door", "OTEL_BSP_SCHEDULE_DELAY": "20"})
	for _, c := range []struct {
		trace, parent, readBy string
		headers               []string
	}{
		{"", "", "traceparent", nil},
		{id + "1", caller, "traceparent", []string{"traceparent: 00-" + id + "1-" + caller + "-01"}},
		{id + "2", caller, "b3", []string{"b3: " + id + "2-" + caller + "-1"}},
		{id[:16], caller, "X-B3-SpanId", []string{"X-B3-TraceId: " + id[:16], "X-B3-SpanId: " + caller, "X-B3-Sampled: 1"}},
	} {
		answer := r.Get("/pages/p"+c.trace+"?key=hunter2", c.headers...).Expect(200)
		server, call := r.span(t, answer, otlp.Span_SPAN_KIND_SERVER), r.span(t, answer, otlp.Span_SPAN_KIND_CLIENT)
		assert.Subset(t, server, map[string]string{
			"name": "GET /pages/{id}", "parent": c.parent, "url.path": "/pages/p" + c.trace, "service.name": "front-door", "sluice.outcome": "forwarded",
		})
		assert.Contains(t, answer.Header.Get("X-Trace-Id"), c.trace)
		assert.Equal(t, server["id"], call["parent"])
		assert.Equal(t, "00-"+call["trace"]+"-"+call["id"]+"-01", lastRequest(r.upstream).Header.Get("traceparent"))
		assert.Contains(t, lastRequest(r.upstream).Header.Get(c.readBy), call["id"])
	}
	awaitHit(t, r.Replica, "/pages/1") // a span's id must not reach the cache key
}

func TestLastSpansAreExportedAtExit(t *testing.T) {
	t.Parallel()
	r := startTraced(t, sluicetest.Env{"OTEL_BSP_SCHEDULE_DELAY": "3600000"})
	r.Get("/client").Expect(200)
	refusal := r.Get("/client").Expect(429)
	require.Zero(t, r.Stop())
	assert.Subset(t, r.span(t, refusal, otlp.Span_SPAN_KIND_SERVER), map[string]string{"service.name": "sluice", "sluice.refused_by": "client"})
}

func TestSpansCanBeSwitchedOff(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{
		"OTEL_SDK_DISABLED": "true", "OTEL_TRACES_EXPORTER": "none", "OTEL_TRACES_SAMPLER": "always_off", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
	} {
		r := startTraced(t, sluicetest.Env{name: value})
		id := r.Get("/").Expect(200).Header.Get("X-Trace-Id")
		assert.Contains(t, lastRequest(r.upstream).Header.Get("traceparent"), "00-"+id+"-", name)
		require.Zero(t, r.Stop())
		assert.Zero(t, r.collector.Calls(), name)
	}
}
