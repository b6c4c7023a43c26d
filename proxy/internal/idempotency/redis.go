package idempotency

import (
	"embed"
	"encoding/hex"
	"strconv"
	"time"

	"github.com/jonboulle/clockwork"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

//go:embed lua
var lua embed.FS

var (
	reserveScript = store.JoinScript(lua, "common", "batch", "reserve")
	finishScript  = store.JoinScript(lua, "common", "batch", "finish")
	renewScript   = store.JoinScript(lua, "common", "renew")
	releaseScript = store.JoinScript(lua, "common", "release")
	forgetScript  = store.JoinScript(lua, "common", "forget")
)

// voidLife outlasts any reservation that is still on its way to Redis, and any write that a failover repeats.
const voidLife = 2 * time.Minute

// redisStorage keeps records in Redis, with ledgers of the bytes that each route and scope has there.
type redisStorage struct {
	store  *store.Store
	clock  clockwork.Clock
	merger store.MergerKey[*merger]
}

func newRedisStorage(redis *store.Store, clock clockwork.Clock) *redisStorage {
	r := &redisStorage{store: redis, clock: clock}
	r.merger.New = func() *merger { return &merger{storage: r} }
	return r
}

func (r *redisStorage) appendKey(dst []byte, kind string, group store.Group, name id) []byte {
	return hex.AppendEncode(r.store.AppendKeyPrefix(dst, kind, group), name[:])
}

func (r *redisStorage) keyOf(kind string, group store.Group, name id) string {
	return string(r.appendKey(make([]byte, 0, 128), kind, group, name))
}

func (r *redisStorage) groupOf(id id) store.Group { return r.store.GroupOf(id[:]) }

func (r *redisStorage) reserve(batch *store.Batch, a *Attempt) {
	w := &a.write
	w.attempt, w.storage, w.group = a, r, r.groupOf(a.id)
	w.key = r.appendKey(w.key[:0], "record", w.group, a.id)
	w.value = strconv.AppendInt(a.record.appendHead(w.value[:0]), (a.rule.pendingLife() - lease).Milliseconds(), 10)
	r.store.Add(batch, w.group, w)
}

func (r *redisStorage) finish(batch *store.Batch, a *Attempt) {
	w, add := &a.write, r.store.AddBulk
	if w.value, w.sent = a.record.appendHead(w.value[:0]), false; !a.record.isApart() {
		w.value = append(w.value, a.record.answer...)
		r.store.Add(batch, w.group, w)
		if batch.Wait(); w.sent {
			return
		}
		add = r.store.Add // Redis is paused, so this goes to the retry queue.
	}
	alone := scriptCall{writes: []*write{w}}
	add(batch, w.group, r.commandFor(&alone))
	batch.Wait()
	alone.noteStored()
}

func (r *redisStorage) fetchAnswer(batch *store.Batch, id id) ([]byte, error) {
	group := r.groupOf(id)
	get := store.NewCommand("get", r.keyOf("answer", group, id))
	r.store.AddBulk(batch, group, get)
	if batch.Wait(); get.Failed() {
		return nil, ErrUnavailable
	}
	return message.Bytes(get.Text()), nil
}

func (r *redisStorage) renew(batch *store.Batch, held reservation) {
	r.runAsOwner(batch, "renew ", renewScript, held, held.rule.pendingLife())
}

func (r *redisStorage) release(batch *store.Batch, held reservation) {
	r.runAsOwner(batch, "release ", releaseScript, held, voidLife)
}

func (r *redisStorage) runAsOwner(batch *store.Batch, name string, script *store.Script, held reservation, life time.Duration) {
	group, owner := r.groupOf(held.id), string(held.owner[:])
	command := script.Call(1, r.keyOf("record", group, held.id), owner, life.Milliseconds())
	r.store.Run(batch, group, command.RetryUntilSent(store.Lease, name+owner))
}

func (r *redisStorage) forget(batch *store.Batch, id id) error {
	group := r.groupOf(id)
	command := forgetScript.Call(2, r.keyOf("record", group, id), r.keyOf("answer", group, id), voidLife.Milliseconds())
	outcome, err := r.store.Run(batch, group, command).Int()
	if err != nil {
		return ErrUnavailable
	}
	return [...]error{ErrNoRecord, ErrInFlight, nil}[outcome]
}
