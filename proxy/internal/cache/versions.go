package cache

import (
	"encoding/hex"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// Join implements store.Question: it asks for the tag's version.
func (t *versioned) Join(round *store.Round) { t.redis.topic.In(round).add(t) }

// versionBatch reads all of a round's tags with one MGET, or on Cluster one for each slot.
type versionBatch struct {
	storage *redisStorage
	// prefixes has the start of each group's tag keys.
	prefixes []string
	reads    []versionRead // by slot
	places   map[Tag]int
	askers   []versionAsker
}

type versionRead struct {
	names   []store.Text
	args    []any
	command *store.Command
}

type versionAsker struct {
	*versioned
	read  *versionRead
	place int
}

func newVersionBatch(r *redisStorage) *versionBatch {
	b := &versionBatch{storage: r, reads: make([]versionRead, r.store.Groups()), places: map[Tag]int{}}
	for group := range store.Group(r.store.Groups()) {
		b.prefixes = append(b.prefixes, r.store.Key("tag", group, ""))
	}
	return b
}

func (b *versionBatch) add(t *versioned) {
	group := b.storage.groupOf(t.tag)
	read := &b.reads[b.storage.store.Slot(group)]
	place, seen := b.places[t.tag]
	if !seen {
		place = len(read.names)
		b.places[t.tag] = place
		if place < cap(read.names) {
			read.names = read.names[:place+1] // reuses the name's room too
		} else {
			read.names = append(read.names, nil)
		}
		read.names[place] = hex.AppendEncode(append(read.names[place][:0], b.prefixes[group]...), t.tag[:])
	}
	b.askers = append(b.askers, versionAsker{t, read, place})
}

func (b *versionBatch) Send(round *store.Round) {
	for i := range b.reads {
		read := &b.reads[i]
		if len(read.names) == 0 {
			continue
		}
		read.args = append(read.args[:0], "mget")
		for j := range read.names {
			read.args = append(read.args, &read.names[j])
		}
		read.command = store.NewCommand(read.args...)
		round.Add(read.command)
	}
}

func (b *versionBatch) Receive() {
	for _, a := range b.askers {
		if values, _ := a.read.command.Val().([]any); a.place < len(values) && !a.read.command.Failed() {
			value, _ := values[a.place].(string)
			a.version, a.known = decodeVersion(value), true
		}
	}
	for i := range b.reads {
		b.reads[i].names, b.reads[i].command = b.reads[i].names[:0], nil
	}
	clear(b.places)
	b.askers = b.askers[:0]
}
