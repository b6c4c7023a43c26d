package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice-proxy/sluice/internal/testenv"
	"github.com/sluice-proxy/sluice/test/internal/sluicetest"
)

// lockCall is a POST that takes a lock, a PUT that renews it or a DELETE that frees it.
type lockCall struct{ method, token string }

// oneOwner models a lock as its owner's token. A call's output is its status.
var oneOwner = porcupine.Model{
	Init: func() any { return "" },
	Step: func(owner, input, status any) (bool, any) {
		switch call := input.(lockCall); {
		case call.method == "POST" && owner == "":
			return status == 202, call.token
		case call.method == "POST":
			return status == 409, owner
		case call.token != owner:
			return status == 404, owner
		case call.method == "PUT":
			return status == 204, owner
		default:
			return status == 204, ""
		}
	},
}

// lockHistory is what concurrent clients did to one lock.
type lockHistory struct {
	began time.Time

	mu         sync.Mutex
	operations []porcupine.Operation
	tokens     []string
}

// step makes a random call. It uses the latest tokens, whoever got them, so that owners race too.
func (h *lockHistory) step(dice *rand.Rand, replica *sluicetest.Replica) error {
	call, client, target := lockCall{method: "POST"}, replica.Client, "/job"
	h.mu.Lock()
	if n := len(h.tokens); n > 0 && dice.IntN(2) == 0 {
		call = lockCall{[]string{"PUT", "DELETE"}[dice.IntN(2)], h.tokens[max(0, n-1-dice.IntN(2))]}
		client, target = replica.Admin, "/locks/"+call.token
	}
	h.mu.Unlock()

	called := time.Since(h.began)
	answer, err := client.Try(call.method, target, "")
	returned := time.Since(h.began)

	h.mu.Lock()
	defer h.mu.Unlock()
	if answer.Status == http.StatusAccepted {
		call.token = answer.Body
		h.tokens = append(h.tokens, call.token)
	}
	h.operations = append(h.operations, porcupine.Operation{Input: call, Output: answer.Status, Call: int64(called), Return: int64(returned)})
	return err
}

func TestLockHistoriesAreLinearizable(t *testing.T) {
	t.Parallel()
	sluicetest.EachStore(t, func(t *testing.T, store sluicetest.Store) {
		const clients, steps = 6, 200
		upstream := sluicetest.NewUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(http.StatusAccepted)
			_, _ = fmt.Fprint(w, r.Header.Get("Sluice-Lock-Token"))
		})
		policy := sluicetest.Routes("- {match: POST /job, lock: {key: job, lease: 1h}, invalidate: [job]}")
		replicas := slices.Compact(startReplicas(t, store, policy, upstream.URL))

		history := lockHistory{began: time.Now()}
		var running sync.WaitGroup
		for seed := range uint64(clients) {
			running.Go(func() {
				dice := rand.New(rand.NewPCG(seed, 0))
				for range steps {
					assert.NoError(t, history.step(dice, replicas[dice.IntN(len(replicas))]))
				}
			})
		}
		running.Wait()

		require.Greater(t, len(history.tokens), 10, "the lock changed hands too seldom to show anything")
		require.Len(t, history.tokens, upstream.Calls())
		require.Equal(t, porcupine.Ok, porcupine.CheckOperationsTimeout(oneOwner, history.operations, testenv.Patience))
	})
}
