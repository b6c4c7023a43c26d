package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// maxResends bounds the tries of a command that Redis says it has not run.
	maxResends = 6
	// migrationWait is the wait for a slot whose keys are on two nodes.
	migrationWait = 10 * time.Millisecond
)

// execute sends commands as one pipeline, and leaves each one's outcome in it.
func (n *node) execute(commands []*Command) {
	s, client := n.store, n.client
	ctx, cancel := context.WithTimeout(context.Background(), s.timeout)
	defer cancel()
	for range 1 + maxResends {
		if pipeline(ctx, client, commands) {
			return
		}
		var again []*Command
		migrating := false
		for _, c := range commands {
			switch err := c.Err(); {
			case c.script != nil && redis.HasErrorPrefix(err, "NOSCRIPT"):
				c.Args()[0], c.Args()[1] = "eval", c.script.source
			case s.cluster != nil && err != nil && redirected(err):
				client, migrating = s.cluster, migrating || redis.IsTryAgainError(err) // it follows redirects
			default:
				continue
			}
			again = append(again, c)
		}
		if commands = again; len(commands) == 0 {
			return
		}
		if migrating {
			if deadline, _ := ctx.Deadline(); time.Until(deadline) < s.timeout/2 {
				return
			}
			time.Sleep(migrationWait)
		}
	}
}

// pipeline reports whether all commands succeeded.
func pipeline(ctx context.Context, client redis.UniversalClient, commands []*Command) bool {
	pipe := client.Pipeline()
	for _, c := range commands {
		c.SetErr(nil)
		_ = pipe.Process(ctx, c) // only queues
	}
	_, err := pipe.Exec(ctx)
	succeeded := true
	for _, c := range commands {
		// When a connection's handshake is refused, the commands are left without an outcome.
		if err != nil && c.Err() == nil && c.Val() == nil {
			c.SetErr(err)
		}
		succeeded = succeeded && !c.Failed()
	}
	return succeeded
}
