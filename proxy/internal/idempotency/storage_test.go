package idempotency

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jonboulle/clockwork"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/redistest"
	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/policy"
	"github.com/sluice-proxy/sluice/proxy/internal/budget"
	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
	"github.com/sluice-proxy/sluice/proxy/internal/waitqueue"
)

const testRoom = 2 << 20

// rig has records with a ttl of an hour on two routes, and of a day on a third. Its clock fires no heartbeat, so a test renews by hand.
type rig struct {
	*testing.T
	records *Records
	rules   []*Rule
	server  *redistest.Server // nil in memory
	clock   *clockwork.FakeClock
	// reused is every call's attempt, if it is set.
	reused *Attempt
}

type noHeartbeats struct{ *clockwork.FakeClock }

func (c noHeartbeats) AfterFunc(d time.Duration, f func()) clockwork.Timer {
	if d < lease {
		return c.NewTimer(d)
	}
	return c.FakeClock.AfterFunc(d, f)
}

func newRig(t *testing.T, server *redistest.Server) *rig {
	t.Helper()
	t.Parallel()
	config, err := policy.Parse("test.yaml", []byte(`servers: {api: {listen: ":80", upstream: "http://api", routes: [
		{match: /a, idempotency: {scope: "{host}", ttl: 1h, max_size: 256KiB}}, {match: /b, idempotency: {scope: all, ttl: 1h, on_failure: local}},
		{match: /c, idempotency: {scope: all, ttl: 24h}}]}}`), nil)
	require.NoError(t, err)
	r := &rig{T: t, server: server, clock: clockwork.NewFakeClock()}
	env := Environment{MemorySize: testRoom, Bodies: budget.New(1 << 20), Clock: noHeartbeats{r.clock}, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry()}
	if server != nil {
		env.Redis, err = store.New(policy.Redis{URL: server.URL(), Timeout: testenv.Patience, Pause: time.Hour, Size: testRoom}, env.Log, env.Metrics)
		require.NoError(t, err)
		t.Cleanup(func() { _ = env.Redis.Close() })
	}
	env.Queues = waitqueue.New(nil, 10, r.clock)
	r.records = New(env)
	for _, route := range config.Servers[0].Routes {
		r.rules = append(r.rules, r.records.Prepare(config.Servers[0], route))
	}
	return r
}

func eachStorage(t *testing.T, test func(*rig)) {
	t.Helper()
	t.Parallel()
	t.Run("memory", func(t *testing.T) { test(newRig(t, nil)) })
	t.Run("redis", func(t *testing.T) { test(newRig(t, redistest.Start(t))) })
}

func (r *rig) pass(d time.Duration) {
	if r.clock.Advance(d); r.server != nil {
		const age = `for _, key in ipairs(redis.call('KEYS', '*')) do redis.call('PEXPIRE', key, redis.call('PTTL', key) - ARGV[1]) end return 0`
		require.NoError(r, r.server.Client().Eval(r.Context(), age, nil, d.Milliseconds()).Err())
	}
}

// call is a request. The zero value is one too.
type call struct {
	route                    int
	scope, key, target, body string
	streamed                 bool
	accepts                  string
}

func (r *rig) ask(c call) *Attempt {
	in := &message.Request{Target: []byte(c.target), Body: message.BodyOf([]byte(c.body))}
	if in.Fields.AddString("Accept-Encoding", c.accepts); c.streamed {
		in.Body = message.Body{Rest: readerStream{strings.NewReader(c.body)}}
	}
	a, batch := cmp.Or(r.reused, new(Attempt)), new(store.Batch)
	r.records.Ask(a, batch, r.rules[c.route], Request{
		Request: in, Scope: []byte("s" + c.scope), Key: []byte("k" + c.key), Arrived: r.clock.Now(),
		MaxBody: 1 << 30, Inviter: noInvitation{}, Client: message.Nobody{},
	})
	batch.Wait()
	return a
}

type noInvitation struct{}

func (noInvitation) InviteBody() {}

func (r *rig) try(c call) (*Attempt, Result, *message.Response) {
	a, answer := r.ask(c), new(message.Response)
	result, _ := a.Decide(new(store.Batch), answer)
	return a, result, answer
}

func (r *rig) expect(want Result, c call) (*Attempt, *message.Response) {
	r.Helper()
	a, result, answer := r.try(c)
	if require.Equal(r, want.String(), result.String()); want != First {
		a.Close()
	}
	return a, answer
}

func (r *rig) begin(c call) *Attempt {
	r.Helper()
	a, _ := r.expect(First, c)
	return a
}

func finish(a *Attempt, body string, fields ...string) {
	answer := &message.Response{Status: http.StatusCreated}
	for i := 0; i < len(fields); i += 2 {
		answer.Fields.AddString(fields[i], fields[i+1])
	}
	a.BeginAnswer(answer)
	a.Finish(new(store.Batch), []byte(body), false)
}

func TestARepeatGetsTheFirstAnswerUntilTheTTLEnds(t *testing.T) {
	eachStorage(t, func(r *rig) {
		for _, body := range []string{"", "made\x00", strings.Repeat("x", 256<<10)} {
			first := r.begin(call{})
			r.expect(InFlight, call{})
			finish(first, body, "Location", "/7", "Set-Cookie", "a=b", "Empty", "")
			r.pass(59 * time.Minute)
			_, answer := r.expect(Replayed, call{})
			var want message.Fields
			want.AddString("Location", "/7")
			want.Add("Empty", []byte{})
			want.AddString("Idempotent-Replayed", "true")
			require.Equal(r, want, answer.Fields)
			require.Equal(r, http.StatusCreated, answer.Status)
			require.Equal(r, body, string(answer.Body.Bytes))
			r.pass(time.Minute)
		}
		require.Zero(r, r.records.bodies.Used())
	})
}

func TestALongTTLCountsFromTheAnswerAndRunsOverByLittle(t *testing.T) {
	eachStorage(t, func(r *rig) {
		const ttl = 24 * time.Hour
		for _, took := range []time.Duration{0, 10 * time.Minute} { // with no renewal
			for _, size := range []int{1, 2 * largestInline} {
				c := call{route: 2, key: fmt.Sprint(took, size)}
				first := r.begin(c)
				r.pass(took)
				finish(first, strings.Repeat("x", size))
				r.pass(ttl - time.Minute)
				r.expect(Replayed, c)
				r.pass(time.Minute + ttl/100)
				r.begin(c)
			}
		}
	})
}

func TestAnAttemptThatIsUsedAgainLeavesEarlierRecordsAlone(t *testing.T) {
	eachStorage(t, func(r *rig) {
		r.reused = new(Attempt)
		bodies := map[string]string{"a": "first", "b": "other", "c": strings.Repeat("x", 2*largestInline), "d": ""}
		for _, key := range slices.Sorted(maps.Keys(bodies)) {
			finish(r.begin(call{key: key}), bodies[key])
			require.LessOrEqual(r, cap(r.reused.answer), largestReused, "a retry may still have a large one")
		}
		for key, body := range bodies {
			_, answer := r.expect(Replayed, call{key: key})
			require.Equal(r, body, string(answer.Body.Bytes))
		}
	})
}

func TestAKeyBelongsToOneScopeAndOneRequest(t *testing.T) {
	eachStorage(t, func(r *rig) {
		first := r.begin(call{scope: "a", key: "kb", body: "1"})
		expectMismatches := func() {
			r.expect(Mismatch, call{scope: "a", key: "kb", body: "2"})
			r.expect(Mismatch, call{scope: "a", key: "kb", body: "1", target: "?x"})
		}
		expectMismatches()
		finish(first, "")
		expectMismatches()
		r.begin(call{scope: "b", key: "kb"})
		r.begin(call{scope: "ak", key: "b"})
	})
}

func TestAStreamedBodyIsComparedThoughTheUpstreamDidNotReadIt(t *testing.T) {
	eachStorage(t, func(r *rig) {
		body := strings.Repeat("x", 100<<10)
		first := r.begin(call{body: body, streamed: true})
		_, err := io.CopyN(io.Discard, first.request.Body.Rest, 10)
		require.NoError(r, err)
		r.expect(InFlight, call{body: body, streamed: true})
		first.request.Body.Rest.Interrupt()
		finish(first, "")
		for _, streamed := range []bool{true, false} {
			r.expect(Replayed, call{body: body, streamed: streamed})
			for _, other := range []string{body + "x", body[1:], body[1:] + "y"} {
				r.expect(Mismatch, call{body: other, streamed: streamed})
			}
		}
	})
}

func TestOnlyAReleaseOrAnOperatorFreesAKey(t *testing.T) {
	eachStorage(t, func(r *rig) {
		forget := func() error { return r.records.Forget([]byte("s"), []byte("k")) }
		require.ErrorIs(r, forget(), ErrNoRecord)
		r.ask(call{}).Release(new(store.Batch))
		r.begin(call{}).Release(new(store.Batch))

		first := r.begin(call{})
		r.ask(call{}).Release(new(store.Batch)) // A repeat has nothing to release.
		require.ErrorIs(r, forget(), ErrInFlight)
		first.Finish(new(store.Batch), nil, true)
		r.expect(Unknown, call{})
		require.NoError(r, forget())

		finish(r.begin(call{}), strings.Repeat("x", 256<<10+1))
		r.expect(NotKept, call{})
		require.NoError(r, forget())
		r.begin(call{})
	})
}

func TestARecordOutlivesASlowRequestAndADeadReplica(t *testing.T) {
	eachStorage(t, func(r *rig) {
		slow := r.begin(call{})
		for range 3 {
			r.pass(50 * time.Minute)
			slow.Beat()
			r.expect(InFlight, call{})
		}
		r.pass(lease)
		r.expect(Unknown, call{})
		r.pass(time.Hour)
		r.expect(Unknown, call{}) // The upstream may have taken its whole minute.
		r.pass(time.Minute)

		next, ended := r.begin(call{}), slow.reservation
		finish(slow, "late")
		ended.storage.release(new(store.Batch), ended)
		r.expect(InFlight, call{})
		finish(next, "")
	})
}

func TestAReplayIsUnpackedOrRefusedForAClientThatCannotReadIt(t *testing.T) {
	eachStorage(t, func(r *rig) {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = io.WriteString(w, "made")
		require.NoError(r, w.Close())
		finish(r.begin(call{}), packed.String(), "Content-Encoding", "gzip")
		_, answer := r.expect(Replayed, call{accepts: "br, gzip"})
		require.Equal(r, packed.Bytes(), answer.Body.Bytes)
		_, answer = r.expect(Replayed, call{accepts: "br"})
		require.NoError(r, answer.Body.Gather(100))
		require.Equal(r, "made", string(answer.Body.Bytes))
		require.False(r, answer.Fields.Has("Content-Encoding"))

		finish(r.begin(call{key: "br"}), "...", "Content-Encoding", "br")
		r.expect(Unreadable, call{key: "br", accepts: "gzip"})
		r.expect(Replayed, call{key: "br", accepts: "*"})
	})
}

// fill makes records of 10 KiB until there is no room, and returns the KiB that it made.
func (r *rig) fill(c call) (kib int) {
	for ; kib < testRoom>>10; kib += 10 {
		c.key = fmt.Sprint(r.clock.Now(), kib)
		a, result, _ := r.try(c)
		if result == Full {
			break
		}
		require.Equal(r, First, result)
		finish(a, strings.Repeat("x", 10<<10))
	}
	return kib
}

func TestNeitherAScopeNorARouteTakesAllTheRoom(t *testing.T) {
	eachStorage(t, func(r *rig) {
		finish(r.begin(call{scope: "hog"}), "first")
		require.InDelta(r, 530, r.fill(call{scope: "hog"}), 60)
		require.InDelta(r, 245, r.fill(call{scope: "second"}), 40)
		finish(r.begin(call{scope: "third"}), "")
		finish(r.begin(call{route: 1}), "")
		r.expect(Replayed, call{scope: "hog"})

		var inFlight []*Attempt
		for i := range 4 {
			inFlight = append(inFlight, r.begin(call{scope: "large", key: fmt.Sprint(i)}))
		}
		for _, a := range inFlight {
			finish(a, strings.Repeat("x", 200<<10))
		}
		r.expect(Replayed, call{scope: "large", key: "0"})
		r.expect(NotKept, call{scope: "large", key: "3"})

		r.pass(time.Hour + time.Hour/ledgerSteps)
		require.Eventually(r, func() bool { return r.records.local.used.Load() == 0 }, testenv.Patience, time.Millisecond)
		require.InDelta(r, 530, r.fill(call{scope: "hog"}), 60)
	})
}

func TestOneOfManyRequestsInOneCallIsFirst(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	batch, results := new(store.Batch), map[Result]int{}
	attempts := make([]Attempt, 300)
	for i := range attempts {
		r.records.Ask(&attempts[i], batch, r.rules[0], Request{Request: new(message.Request), Key: []byte{byte(i % 3)}})
	}
	for i := range attempts {
		result, _ := attempts[i].Decide(batch, nil)
		results[result]++
	}
	require.Equal(t, map[Result]int{First: 3, InFlight: 297}, results)
}

func TestAReservationThatArrivesAfterItsReleaseIsVoid(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	batch, tries := new(store.Batch), make([]*Attempt, 3)
	for i := range tries {
		tries[i] = r.begin(call{})
		r.server.Do("flushall")
	}
	for _, late := range tries {
		late.Release(batch)
	}
	for _, late := range tries {
		late.reserve(batch)
		batch.Wait()
	}
	r.begin(call{})
}

func TestAnAnswerIsRecordedThoughRedisHasLostItsReservation(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	first := r.begin(call{})
	r.server.Do("flushall")
	finish(first, "made")
	r.expect(Replayed, call{})
}

func TestAForgottenRecordStaysAwayWhenItIsWrittenAgain(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	first := r.begin(call{})
	asked := first.progress
	finish(first, "made")
	require.NoError(t, r.records.Forget([]byte("s"), []byte("k")))

	first.progress = asked // as a failover has it
	finish(first, "made")
	require.ErrorIs(t, r.records.Forget([]byte("s"), []byte("k")), ErrNoRecord)
	finish(r.begin(call{}), "anew")
	_, answer := r.expect(Replayed, call{})
	require.Equal(t, "anew", string(answer.Body.Bytes))
}

func TestARedisThatRunsOutOfMemoryStillRecordsAndReplays(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	finish(r.begin(call{key: "known"}), "")
	answered, lost := r.begin(call{key: "answered"}), r.begin(call{key: "lost"})
	r.server.Do("del", string(lost.write.key))
	r.server.Do("config", "set", "maxmemory", 1)

	r.expect(Replayed, call{key: "known"})
	finish(answered, "")
	lost.Release(new(store.Batch))
	r.expect(Full, call{key: "new"})
	r.expect(Replayed, call{key: "answered"})
}

func TestWithoutRedisOnlyALocalRouteTakesKeys(t *testing.T) {
	r := newRig(t, redistest.Start(t))
	r.server.Stop()
	r.expect(Unavailable, call{})
	finish(r.begin(call{route: 1, key: "local"}), "")
	r.expect(Replayed, call{route: 1, key: "local"})
}

func TestKeys(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("k", 255)
	for text, want := range map[string]string{
		"abc-1": "abc-1", `"abc-1"`: "abc-1", `"a \"b\", c";v=1`: `a "b", c`, "YQ==": "YQ==", longest: longest, `"` + longest + `"`: longest,
		"": "", `""`: "", longest + "k": "", `"open`: "", `a"b`: "", "a b": "", "a,b": "", `"a", "b"`: "", "é": "", `"é"`: "",
	} {
		key, problem := ParseKey([]byte(text))
		require.Equal(t, want, string(key), text)
		require.Equal(t, want == "", problem != nil, text)
	}
}
