package store

import (
	"context"
	"embed"
	"errors"

	"github.com/redis/go-redis/v9"
)

// Command is one Redis command and, once its batch has been waited for, the reply.
type Command struct {
	*redis.Cmd
	script *Script
	// retryName is set on a command that must reach Redis sooner or later.
	retryName string
	retryKind RetryKind
}

// NewCommand returns a command whose first argument after the name, if any, is its key.
func NewCommand(args ...any) *Command {
	cmd := redis.NewCmd(context.Background(), args...)
	cmd.SetErr(ErrUnavailable)
	return &Command{Cmd: cmd}
}

// NoRetry keeps go-redis from repeating a command that may have run.
func (*Command) NoRetry() bool { return true }

// Join sends the command on its own in the pipeline.
func (c *Command) Join(pipeline *Pipeline) { pipeline.Add(c) }

// Failed reports whether the command got no reply or an error. A nil reply is no failure.
func (c *Command) Failed() bool {
	err := c.Err()
	return err != nil && !errors.Is(err, redis.Nil)
}

// Text returns the reply if it is a string, and otherwise the empty one.
func (c *Command) Text() string {
	text, _ := c.Val().(string)
	return text
}

// Unanswered reports whether the command failed because Redis could not serve it.
func (c *Command) Unanswered() bool {
	err := c.Err()
	return c.Failed() && (!isReply(err) || redirected(err) || meaningOf(err) != "")
}

// RetryUntilSent marks a command that is safe to repeat. If it goes unanswered, it is sent again until Redis
// accepts it, even during a pause. The retry queue keeps only one command for each name.
func (c *Command) RetryUntilSent(kind RetryKind, name string) *Command {
	c.retryKind, c.retryName = kind, name
	return c
}

// size returns about how many bytes the command's arguments have.
func (c *Command) size() (bytes int) {
	for _, arg := range c.Args() {
		switch arg := arg.(type) {
		case string:
			bytes += len(arg)
		case []byte:
			bytes += len(arg)
		case *Text:
			bytes += len(*arg)
		}
	}
	return bytes
}

// own copies the bytes that the command has borrowed, so that it may outlive its batch.
func (c *Command) own() {
	for i, arg := range c.Args() {
		if text, borrowed := arg.(*Text); borrowed {
			c.Args()[i] = string(*text)
		}
	}
}

// clone returns an unsent copy of the command.
func (c *Command) clone() *Command {
	fresh := NewCommand(append([]any(nil), c.Args()...)...)
	fresh.script, fresh.retryName, fresh.retryKind = c.script, c.retryName, c.retryKind
	if c.script != nil {
		fresh.SetFirstKeyPos(scriptFirstKey)
	}
	return fresh
}

// Script is Lua that Redis runs.
type Script struct{ source, hash string }

// scriptFirstKey is where a script's keys start: after EVALSHA, the hash and their number.
const scriptFirstKey = 3

// NewScript prepares Lua source. It is called by its hash, and the source is sent only when Redis replies NOSCRIPT.
func NewScript(source string) *Script { return KnownScript(source, redis.NewScript(source).Hash()) }

// KnownScript is NewScript for source whose SHA-1, in hex, is already known.
func KnownScript(source, hash string) *Script { return &Script{source: source, hash: hash} }

// JoinScript makes one script of the named files in an embedded lua folder.
func JoinScript(files embed.FS, names ...string) *Script {
	var source []byte
	for _, name := range names {
		part, err := files.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, part...)
	}
	return NewScript(string(source))
}

// Call returns a command that runs the script. The first of keysAndArgs are its keys.
func (s *Script) Call(keys int, keysAndArgs ...any) *Command {
	args := make([]any, 0, scriptFirstKey+len(keysAndArgs))
	c := NewCommand(append(append(args, "evalsha", s.hash, keys), keysAndArgs...)...)
	c.SetFirstKeyPos(scriptFirstKey)
	c.script = s
	return c
}

// Text is an argument that points to bytes, which go-redis takes without a copy or an allocation.
// They must not change until the batch has been waited for.
type Text []byte

// MarshalBinary returns the bytes.
func (t *Text) MarshalBinary() ([]byte, error) { return *t, nil }
