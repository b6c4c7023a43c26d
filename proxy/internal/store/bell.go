package store

import (
	"context"
	"sync/atomic"

	"github.com/redis/go-redis/v9"
)

// Bell tells other replicas that something has come free. A ring may be lost,
// so it only saves waiting: no guarantee rests on it.
type Bell struct {
	store     *Store
	channel   string
	rung      func(name string)
	missed    func()
	listening atomic.Bool
}

// NewBell returns a bell that calls rung for each ring, and missed when some may have gone unheard.
func (s *Store) NewBell(rung func(name string), missed func()) *Bell {
	return &Bell{store: s, channel: s.prefix + formatVersion + ":freed", rung: rung, missed: missed}
}

// Ring rings for name.
func (b *Bell) Ring(trip *Trip, name string) {
	b.store.AskAside(trip, 0, NewCommand("publish", b.channel, name))
	trip.Wait()
}

// Listen subscribes, unless the bell is listening already or Redis is being left alone.
func (b *Bell) Listen() {
	if !b.store.nodeOf(0).paused.Load() && b.listening.CompareAndSwap(false, true) {
		go b.listen()
	}
}

// listen ends with its connection, which closing the store also ends.
func (b *Bell) listen() {
	defer b.listening.Store(false)
	subscription := b.store.client.Subscribe(context.Background(), b.channel)
	defer subscription.Close()
	for {
		switch news, err := subscription.Receive(context.Background()); news := news.(type) {
		case *redis.Subscription:
			b.missed()
		case *redis.Message:
			b.rung(news.Payload)
		default:
			b.store.reportMissingRight(err)
			return
		}
	}
}
