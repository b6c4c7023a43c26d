package cache

import (
	"embed"
	"encoding/binary"
	"encoding/hex"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

//go:embed lua
var lua embed.FS

var (
	versionScript    = store.JoinScript(lua, "usage", "version")
	invalidateScript = store.JoinScript(lua, "usage", "invalidate")
	putScript        = store.JoinScript(lua, "usage", "put")
)

// redisStorage keeps tags and entries in Redis.
type redisStorage struct {
	store           *store.Store
	reading, making *versionTopic
	// room is each group's share of the cache's size.
	room int64
}

func newRedisStorage(s *store.Store, size int64) *redisStorage {
	r := &redisStorage{store: s, room: size / int64(s.Groups())}
	r.reading, r.making = r.newVersionTopic(readCommand), r.newVersionTopic(r.makeCommand)
	s.OnOverflow(func(g store.Group) *store.Command { return r.invalidation(r.everything(Tag{byte(g)})) })
	return r
}

func (r *redisStorage) everything(near Tag) Tag { return Tag{byte(r.groupOf(near))} }

func (r *redisStorage) groupOf(id [16]byte) store.Group {
	return store.Group(int(id[0]) % r.store.Groups())
}

func (r *redisStorage) keyOf(kind string, id [16]byte) string {
	return r.store.Key(kind, r.groupOf(id), hex.EncodeToString(id[:]))
}

func (r *redisStorage) usageKey(id [16]byte) string { return r.store.Key("usage", r.groupOf(id), "") }

func (r *redisStorage) invalidateCall(tag Tag, args ...any) *store.Command {
	return invalidateScript.Call(3, append([]any{r.usageKey(tag), r.keyOf("tag", tag), r.keyOf("ends", tag)}, args...)...)
}

func (r *redisStorage) readVersions(trip *store.Trip, tags []versioned) {
	for i := range tags {
		tags[i].topic = r.reading
		r.store.Ask(trip, r.groupOf(tags[i].tag), &tags[i])
	}
}

func (r *redisStorage) makeVersions(trip *store.Trip, tags []versioned, ttl time.Duration) bool {
	for i, t := range tags {
		tags[i] = versioned{tag: t.tag, topic: r.making, ttl: ttl}
		r.store.AskAside(trip, r.groupOf(t.tag), &tags[i])
	}
	trip.Wait()
	return stampOf(tags) != 0
}

// invalidation deletes a tag with a command that works when a script does not: with Redis full, or a slot on the move.
func (r *redisStorage) invalidation(tag Tag) *store.Command {
	return store.NewCommand("unlink", r.keyOf("tag", tag)).Insist("invalidate " + string(tag[:]))
}

func (r *redisStorage) invalidate(trip *store.Trip, tag Tag) {
	r.store.Ask(trip, r.groupOf(tag), r.invalidateCall(tag)) // keeps the count of bytes
	r.store.Ask(trip, r.groupOf(tag), r.invalidation(tag))
}

func (r *redisStorage) schedule(trip *store.Trip, tag Tag, holder string, after time.Duration) {
	command := r.invalidateCall(tag, holder, after.Milliseconds())
	r.store.Ask(trip, r.groupOf(tag), command.Insist("schedule "+string(tag[:])+holder+after.String()))
	r.store.Ask(trip, r.groupOf(tag), r.invalidation(tag))
}

func (r *redisStorage) get(trip *store.Trip, k key) *entry {
	name := r.keyOf("entry", k)
	value, ttl := store.NewCommand("get", name), store.NewCommand("pttl", name)
	r.store.AskAside(trip, r.groupOf(k), value)
	r.store.AskAside(trip, r.groupOf(k), ttl)
	trip.Wait()
	// The age comes from the time left in Redis, so replicas' clocks need not agree.
	left, _ := ttl.Val().(int64)
	return decodeEntry(k, message.Bytes(value.Text()), time.Duration(left)*time.Millisecond)
}

func (r *redisStorage) put(trip *store.Trip, entries []stored, claimed *flightID) {
	for i, s := range entries {
		keys := []any{r.usageKey(s.key), r.keyOf("entry", s.key)}
		if claimed != nil && i == len(entries)-1 {
			keys = append(keys, r.claimKey(*claimed))
		}
		ttl := max(s.entry.timeLeft(time.Now()).Milliseconds(), 0)
		r.store.AskAside(trip, r.groupOf(s.key), putScript.Call(len(keys), append(keys, r.room, s.entry.encoded, ttl)...))
	}
	if len(entries) == 0 && claimed != nil {
		r.store.AskAside(trip, r.groupOf(claimed.key), store.NewCommand("unlink", r.claimKey(*claimed)))
	}
	trip.Wait()
}

// versionMark starts a version in Redis, and tells it from junk.
const versionMark = 0xf5

func (v version) encode() []byte {
	return binary.BigEndian.AppendUint64([]byte{versionMark}, uint64(v))
}

func decodeVersion(value string) version {
	if len(value) != 9 || value[0] != versionMark {
		return 0
	}
	return version(binary.BigEndian.Uint64(message.Bytes(value[1:])))
}
