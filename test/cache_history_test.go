package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// noteViews are the ways to read a note: by its own path, by a tag, and by a tag with an entry that is always stale.
var noteViews = []string{"/notes/", "/tagged/", "/stale/"}

var notesPolicy = sluicetest.Routes(`- {match: "GET /notes/{id}", cache: {ttl: {200: 1h}}}
- {match: "GET /tagged/{id}", cache: {ttl: {200: 1h}, tags: ["note:{id}"]}}
- {match: "GET /stale/{id}", cache: {stale_while_revalidate: 1h, tags: ["note:{id}"]}}
- {match: "PUT /notes/{id}", invalidate: ["note:{id}"]}`)

const noteCount = 3

// slowNotes counts each note's revisions. A read takes its value at once and answers late, so writes overtake it.
func slowNotes() http.HandlerFunc {
	var revisions [noteCount]atomic.Int64
	var reads atomic.Int64
	return func(w http.ResponseWriter, r *http.Request) {
		note := &revisions[r.URL.Path[len(r.URL.Path)-1]-'0']
		if r.Method == http.MethodPut {
			_, _ = fmt.Fprint(w, note.Add(1))
			return
		}
		revision := note.Load()
		time.Sleep(time.Duration(reads.Add(1)%4) * 10 * time.Millisecond)
		_, _ = fmt.Fprint(w, revision)
	}
}

// noteCall is a read or a write, with the revision that it got.
type noteCall struct {
	write, cached    bool
	note, revision   int
	target           string
	called, returned time.Time
}

func callNote(t *testing.T, dice *rand.Rand, replicas []*sluicetest.Replica) noteCall {
	call := noteCall{write: dice.IntN(15) == 0, note: dice.IntN(noteCount)}
	method, view := "GET", noteViews[dice.IntN(len(noteViews))]
	if call.write {
		method, view = "PUT", noteViews[0]
	}
	call.target, call.called = view+strconv.Itoa(call.note), time.Now()
	answer, err := replicas[dice.IntN(len(replicas))].Try(method, call.target, "")
	call.returned = time.Now()
	if assert.NoError(t, err) {
		call.cached = answer.Hit()
		call.revision, err = strconv.Atoi(answer.Body)
		assert.NoError(t, err)
	}
	return call
}

// staleReads returns the reads that got less than a write that had been answered before they were sent.
func staleReads(reads, writes []noteCall) (stale []string) {
	for _, read := range reads {
		for _, write := range writes {
			if write.note == read.note && write.returned.Before(read.called) && read.revision < write.revision {
				stale = append(stale, fmt.Sprintf("%s gave %d after %d was written", read.target, read.revision, write.revision))
				break
			}
		}
	}
	return stale
}

func TestNoReadIsOlderThanAnAnsweredWrite(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		const clients, steps = 12, 250
		replicas := startReplicas(t, store, notesPolicy, sluicetest.NewUpstream(t, slowNotes()).URL)

		history := make([]noteCall, clients*steps)
		var running sync.WaitGroup
		for client := range uint64(clients) {
			running.Go(func() {
				dice := rand.New(rand.NewPCG(client, 0))
				for step := range uint64(steps) {
					history[client*steps+step] = callNote(t, dice, replicas)
				}
			})
		}
		running.Wait()

		var reads, writes []noteCall
		hits := 0
		for _, call := range history {
			if call.write {
				writes = append(writes, call)
			} else if reads = append(reads, call); call.cached {
				hits++
			}
		}
		t.Logf("%d writes, %d reads, %d hits", len(writes), len(reads), hits)
		require.Greater(t, hits, len(reads)/20, "the cache answered too seldom to show anything")
		stale := staleReads(reads, writes)
		require.Zero(t, len(stale), "stale reads, such as %q", stale[:min(len(stale), 3)])
	})
}
