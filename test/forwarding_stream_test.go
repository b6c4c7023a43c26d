package test

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

func checksumOf(body io.Reader) string {
	sum := crc32.NewIEEE()
	size, err := io.Copy(sum, body)
	return fmt.Sprint(size, sum.Sum32(), err)
}

func TestLargeBodiesPassInFlatMemory(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	racing := testenv.Racing()
	size := int64(1024 * mib)
	if racing {
		size = 300 * mib
	}
	want := checksumOf(noise(size))
	replica := forwardTo(t, sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Received", checksumOf(r.Body))
		if r.ContentLength > 0 {
			w.Header().Set("Content-Length", fmt.Sprint(size))
		}
		_, _ = io.Copy(w, noise(size))
	}).URL)
	before := replica.RSS()
	ceiling, peak := 64*mib, 0
	if racing { // The detector's own memory counts too, so bound the growth.
		ceiling += before
	}
	for _, length := range []int64{size, -1} {
		var sent, received string
		done := make(chan struct{})
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPut, replica.URL, noise(size))
		require.NoError(t, err)
		request.ContentLength = length
		go func() {
			defer close(done)
			var response *http.Response
			if response, err = new(http.Transport).RoundTrip(request); err == nil {
				defer response.Body.Close()
				sent, received = response.Header.Get("X-Received"), checksumOf(response.Body)
			}
		}()
		for running := true; running; peak = max(peak, replica.RSS()) {
			select {
			case <-done:
				running = false
			case <-time.After(20 * time.Millisecond):
			}
		}
		require.NoError(t, err)
		require.Equal(t, want, sent, "up, length %d", length)
		require.Equal(t, want, received, "down, length %d", length)
	}
	t.Logf("%d MiB each way: RSS %.1f MiB before, %.1f MiB at most", size/mib, float64(before)/mib, float64(peak)/mib)
	require.Less(t, peak, ceiling)
}

// A stream of activeBeats, one every beatInterval, outlasts shortTimeouts.
const (
	shortTimeouts = "timeouts: {response: 2s, idle: 2s}"
	beatInterval  = 100 * time.Millisecond
	activeBeats   = 30
)

func TestEventsArriveAsSentUntilTheClientLeaves(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		policy string
		events int
	}{
		"outliving the timeouts": {forwardingPolicy(shortTimeouts), activeBeats},
		// Here no timeout comes soon enough to be what closes the upstream's connection.
		"falling silent":    {forwardingPolicy(), 1},
		"on a cached route": {cacheEverything, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			events, left := make(chan string), make(chan struct{})
			upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				defer close(left)
				w.Header().Set("Content-Type", "text/event-stream")
				for {
					_ = http.NewResponseController(w).Flush()
					select {
					case event := <-events:
						_, _ = io.WriteString(w, event)
					case <-r.Context().Done():
						return
					}
				}
			})
			c := onWire(sluicetest.Start(t, test.policy, sluicetest.Env{"UPSTREAM": upstream.URL}).Dial())
			c.send(wireHead("GET /events"))
			response := c.head(t, "GET")
			beat := time.Tick(beatInterval)
			for i := range test.events {
				<-beat
				event := fmt.Sprintf("data: %d\n\n", i)
				select {
				case events <- event:
				case <-left:
					t.Fatal("the stream ended early")
				}
				got, err := io.ReadAll(io.LimitReader(response.Body, int64(len(event))))
				require.NoError(t, err)
				require.Equal(t, event, string(got))
			}
			require.NoError(t, c.Close())
			awaitSignal(t, left)
		})
	}
}

func TestWebSocketLivesWhileEitherSideTalks(t *testing.T) {
	t.Parallel()
	for _, talker := range []string{"client", "upstream"} {
		t.Run(talker, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			accepted := make(chan *websocket.Conn, 1)
			upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				conn, _ := websocket.Accept(w, r, nil)
				accepted <- conn
			})
			from, response, err := websocket.Dial(ctx, forwardTo(t, upstream.URL, shortTimeouts).URL, nil)
			require.NoError(t, err)
			defer func(conn *websocket.Conn) { _ = conn.CloseNow() }(from)
			require.NotContains(t, response.Header, "Sec-Websocket-Protocol")
			to := <-accepted
			defer func(conn *websocket.Conn) { _ = conn.CloseNow() }(to)
			if talker == "upstream" {
				from, to = to, from
			}
			say := func(from, to *websocket.Conn, text string) {
				require.NoError(t, from.Write(ctx, websocket.MessageText, []byte(text)))
				_, got, err := to.Read(ctx)
				require.NoError(t, err)
				require.Equal(t, text, string(got))
			}
			beat := time.Tick(beatInterval)
			for i := range activeBeats {
				<-beat
				say(from, to, fmt.Sprint(i))
			}
			say(to, from, strings.Repeat("reply", 4000))

			_, _, err = to.Read(ctx)
			require.ErrorIs(t, err, io.EOF, "silence on both sides ends the tunnel")
		})
	}
}

func TestTunnelPassesEarlyBytesAndHalfCloses(t *testing.T) {
	t.Parallel()
	replica := forwardTo(t, wireUpstream(t, func(c wireConn, _ *http.Request) {
		c.send("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nhello ")
		all, _ := io.ReadAll(c.in)
		c.send(string(all))
	}))
	for _, connection := range []string{"keep-alive, Upgrade", "upgrade, close"} {
		c := onWire(replica.Dial())
		c.send(wireHead("GET /", "Connection: "+connection, "Upgrade: echo") + "early ")
		require.Equal(t, http.StatusSwitchingProtocols, c.head(t, "GET").StatusCode)
		c.send("late")
		require.NoError(t, c.CloseWrite())
		got, err := io.ReadAll(c.in)
		require.NoError(t, err)
		require.Equal(t, "hello early late", string(got))
	}
	replica.Raw(wireHead("GET /", "Connection: Upgrade", "Upgrade: websocket")).Expect(502)
}

func TestUpstreamMayAnswerBeforeTheBodyEnds(t *testing.T) {
	t.Parallel()
	replica := forwardTo(t, wireUpstream(t, func(c wireConn, r *http.Request) {
		if r.URL.Path == "/echo" {
			c.send(wireChunked)
			for piece := make([]byte, 4); ; c.send("4\r\n" + string(piece) + "\r\n") {
				if _, err := io.ReadFull(r.Body, piece); err != nil {
					c.send("0\r\n\r\n")
					return
				}
			}
		}
		c.send("HTTP/1.1 403 Forbidden\r\nContent-Length: 2\r\n\r\nno")
		if r.URL.Path == "/close" {
			_ = c.Close()
		}
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	for _, path := range []string{"/close", "/drain"} {
		for _, sent := range slices.Repeat([]int64{1, 10, 8 << 20}, 3) {
			c := onWire(replica.Dial())
			c.send(wireHead("PUT "+path, "Content-Length: 100000000"))
			go func() { _, _ = io.Copy(c, noise(sent)) }()
			response, body := c.answer(t, "PUT")
			require.Equal(t, "no", body, "%s after %d bytes", path, sent)
			require.True(t, response.Close)
		}
	}

	c := onWire(replica.Dial())
	c.send(wireHead("POST /echo", "Transfer-Encoding: chunked"))
	response := c.head(t, "POST")
	for _, word := range []string{"ping", "pong"} {
		c.send("4\r\n" + word + "\r\n")
		got, err := io.ReadAll(io.LimitReader(response.Body, 4))
		require.NoError(t, err)
		require.Equal(t, word, string(got))
	}
	c.send("0\r\n\r\n")
	_, err := io.ReadAll(response.Body)
	require.NoError(t, err)
}
