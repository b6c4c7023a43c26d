package cache

import (
	"encoding/hex"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/store"
)

// versionTopic is one way to ask for tags' versions.
type versionTopic = store.Topic[*versionBatch]

// Join implements store.Question: it asks for the tag's version.
func (t *versioned) Join(round *store.Round) { t.topic.In(round).add(t) }

// versionBatch asks for all of a round's tags with one command for each group, and for each tag once.
type versionBatch struct {
	storage *redisStorage
	// command must have the tags' versions for its reply.
	command func(*tagGroup) *store.Command
	groups  []tagGroup
	places  map[Tag]int
	askers  []versionAsker
}

type tagGroup struct {
	// prefix starts the keys of the group's tags.
	prefix string
	tags   []wantedTag
	sent   *store.Command
	// names and args are kept from round to round.
	names []store.Text
	args  []any
}

type wantedTag struct {
	Tag
	ttl time.Duration
}

type versionAsker struct {
	*versioned
	group *tagGroup
	place int
}

func (r *redisStorage) newVersionTopic(command func(*tagGroup) *store.Command) *versionTopic {
	return &versionTopic{New: func() *versionBatch {
		b := &versionBatch{storage: r, command: command, places: map[Tag]int{}}
		for group := range store.Group(r.store.Groups()) {
			b.groups = append(b.groups, tagGroup{prefix: r.store.Key("tag", group, "")})
		}
		return b
	}}
}

func (b *versionBatch) add(t *versioned) {
	group := &b.groups[b.storage.groupOf(t.tag)]
	place, seen := b.places[t.tag]
	if !seen {
		place = len(group.tags)
		b.places[t.tag], group.tags = place, append(group.tags, wantedTag{Tag: t.tag})
	}
	group.tags[place].ttl = max(group.tags[place].ttl, t.ttl)
	b.askers = append(b.askers, versionAsker{t, group, place})
}

func (b *versionBatch) Send(round *store.Round) {
	for i := range b.groups {
		if group := &b.groups[i]; len(group.tags) > 0 {
			group.sent = b.command(group)
			round.Add(group.sent)
		}
	}
}

func (b *versionBatch) Receive() {
	for _, a := range b.askers {
		if values, _ := a.group.sent.Val().([]any); a.place < len(values) && !a.group.sent.Failed() {
			value, _ := values[a.place].(string)
			a.version, a.known = decodeVersion(value), true
		}
	}
	for i := range b.groups {
		b.groups[i].tags, b.groups[i].sent = b.groups[i].tags[:0], nil
	}
	clear(b.places)
	b.askers = b.askers[:0]
}

// readCommand is on the way of every hit, and so reuses its arguments.
func readCommand(g *tagGroup) *store.Command {
	for len(g.names) < len(g.tags) {
		g.names = append(g.names, store.Text(g.prefix))
	}
	g.args = append(g.args[:0], "mget")
	for i := range g.tags {
		g.names[i] = hex.AppendEncode(g.names[i][:len(g.prefix)], g.tags[i].Tag[:])
		g.args = append(g.args, &g.names[i])
	}
	return store.NewCommand(g.args...)
}

func (r *redisStorage) makeCommand(g *tagGroup) *store.Command {
	keys, args := []any{r.usageKey(g.tags[0].Tag)}, []any{r.room}
	for _, t := range g.tags {
		keys = append(keys, r.keyOf("tag", t.Tag), r.keyOf("ends", t.Tag))
		args = append(args, newVersion().encode(), t.ttl.Milliseconds())
	}
	return versionScript.Call(len(keys), append(keys, args...)...)
}
