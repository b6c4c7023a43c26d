package cache

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"
)

// flightID names a fetch. It has the tags' versions, so a request that came
// after a write never waits for a fetch that began before it.
type flightID struct {
	key   key
	stamp version
}

// flight is one request's fetch, which others in this process wait for.
type flight struct {
	id   flightID
	done chan struct{}
	// stored is what the fetch stored, once done.
	stored []stored
	// stopClaiming is set while this replica has the claim to the fetch.
	stopClaiming func()
}

type stored struct {
	key   key
	entry *entry
}

// flights has one flight for each request that leads one, so requests bound it.
type flights struct {
	mu     sync.Mutex
	flying map[flightID]*flight
}

func (fs *flights) has(id flightID) bool {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	return fs.flying[id] != nil
}

func (fs *flights) join(id flightID) (f *flight, leads bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if f = fs.flying[id]; f != nil {
		return f, false
	}
	f = &flight{id: id, done: make(chan struct{})}
	fs.flying[id] = f
	return f, true
}

func (fs *flights) land(f *flight) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	delete(fs.flying, f.id)
	close(f.done)
}

func (l *Lookup) flightID() flightID { return flightID{l.slot, stampOf(l.tags)} }

// maxShares bounds the fetches that a request waits for. It takes a second when the first was of another variant.
const maxShares = 2

// shareFetch makes a crowd's misses one fetch. It reports true if another
// request has made that fetch; if not, this one makes it, or goes on in parallel.
func (l *Lookup) shareFetch() bool {
	deadline := time.Now().Add(l.request.Patience)
	for range maxShares {
		slot := l.slot
		f, leads := l.cache.flights.join(l.flightID())
		switch {
		case leads && l.lead(f, deadline):
			return false
		case l.request.Background:
			return true
		case !leads:
			l.follow(f, deadline)
		}
		if fresh := l.entry.freshAt(l.now); fresh || l.slot == slot {
			return fresh
		}
	}
	return false
}

func (l *Lookup) follow(f *flight, deadline time.Time) {
	timeUp := time.NewTimer(time.Until(deadline))
	defer timeUp.Stop()
	select {
	case <-f.done:
		l.handed = f.stored
		l.findAgain()
	case <-timeUp.C:
	}
}

func (l *Lookup) findAgain() {
	l.now = time.Now()
	l.find()
}

const (
	// A claim with less than abandonedAt left has gone unrenewed for so long that its replica must be dead.
	claimTime, abandonedAt = 4 * time.Second, 2 * time.Second
	renewEvery             = abandonedAt / 4

	firstLook, slowestLook = 2 * time.Millisecond, 40 * time.Millisecond
)

// lead reports whether this request should fetch for the flight. If another
// replica is fetching, it waits for that one instead, and lands the flight.
func (l *Lookup) lead(f *flight, deadline time.Time) bool {
	l.leading = f
	me, won := l.awaitClaim(f.id, deadline)
	if won {
		f.stopClaiming = l.cache.storage.keepClaiming(f.id, me)
	}
	// Also after winning the claim: a fetch may have ended since the first look.
	l.findAgain()
	if won && !l.entry.freshAt(l.now) && l.slot == f.id.key {
		return true
	}
	f.stored = slices.DeleteFunc([]stored{{l.key, l.signpost}, {l.slot, l.entry}}, func(s stored) bool { return s.entry == nil })
	l.landFlight()
	return false
}

// awaitClaim claims a fetch, or else waits until it has ended. If its replica dies, one of those that wait takes over.
func (l *Lookup) awaitClaim(id flightID, deadline time.Time) (me string, won bool) {
	storage, trip, me := l.cache.storage, l.request.Trip, rand.Text()
	fetcher := storage.claim(trip, id, me)
	for pause := firstLook; fetcher != me && !l.request.Background && time.Now().Before(deadline); pause = min(2*pause, slowestLook) {
		time.Sleep(pause)
		switch current := storage.claimant(trip, id); {
		case current == abandoned:
			// An heir's name extends the dead one's, which tells the others to keep waiting.
			me = fetcher + rand.Text()
			fetcher = storage.claim(trip, id, me)
		case current == "" || !strings.HasPrefix(current, fetcher):
			return me, false
		}
	}
	return me, fetcher == me
}

// landFlight hands the entries to those who wait, and stores them for other replicas before it gives up the claim.
func (l *Lookup) landFlight(puts ...stored) {
	f := l.leading
	l.leading = nil
	var claimed *flightID
	if f != nil {
		f.stored = append(f.stored, puts...)
		l.cache.flights.land(f)
		if f.stopClaiming != nil {
			f.stopClaiming()
			claimed = &f.id
		}
	}
	if claimed != nil || len(puts) > 0 {
		l.cache.storage.put(l.request.Trip, puts, claimed)
	}
}
