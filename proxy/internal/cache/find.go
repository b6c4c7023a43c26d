package cache

// find looks for the request's entry, among those whose tags have not changed.
func (l *Lookup) find() {
	stamp := l.stamp
	if stamp == 0 || l.refreshing {
		return
	}
	defer func() { l.prefetched, l.localCopy = prefetched{}, nil }() // The next look must see what has been stored since.
	l.slot, l.varyMarker, l.entry = l.key, nil, l.load(l.key, stamp)
	if l.entry != nil && l.entry.isVaryMarker() {
		l.varyMarker = l.entry
		l.slot = l.keyer.variant(l.rule, l.key, l.varyMarker.fields, &l.request)
		l.entry = l.load(l.slot, stamp)
	}
}

// load returns the local entry if it will do, and otherwise the newer of it and the shared one.
func (l *Lookup) load(k key, stamp version) *entry {
	for _, s := range l.handed {
		if s.key == k && s.entry.Stamp == stamp {
			return s.entry
		}
	}
	if l.unstored != "" {
		return nil
	}
	if e := l.localCopy; k == l.key && e.freshAt(l.now) && e.Stamp == stamp {
		return e
	}
	local, _ := l.rule.route.entries.GetIfPresent(k)
	if local != nil && local.Stamp != stamp {
		local = nil
	}
	if l.willDo(local) {
		return local
	}
	shared := l.readShared(k, stamp)
	if shared == nil || shared.Stamp != stamp || local != nil && !shared.fetched.After(local.fetched) {
		return local
	}
	shared.pin = newPin(l.cache.bodies, shared)
	l.cache.keepLocally(l.rule.route, k, shared)
	return shared
}

// prefetched is an entry that was asked for together with something else, before it was known to be needed.
type prefetched struct {
	key  key
	read entryReader
}

// prefetch only adds to the batch.
func (l *Lookup) prefetch(k key) {
	l.prefetched = prefetched{k, l.cache.storage.get(l.request.Batch, k)}
}

func (l *Lookup) readShared(k key, stamp version) *entry {
	if p := l.prefetched; p.read != nil && p.key == k {
		return p.read(stamp)
	}
	read := l.cache.storage.get(l.request.Batch, k)
	l.request.Batch.Wait()
	return read(stamp)
}

// lookAhead finds the local entry that will do unless its tags have changed, or else asks for the shared one.
// Their stamps are checked afterwards, so neither need wait for the versions.
func (l *Lookup) lookAhead() {
	if local, _ := l.rule.route.entries.GetIfPresent(l.key); l.willDo(local) {
		l.localCopy = local
	} else {
		l.prefetch(l.key)
	}
}

func (l *Lookup) willDo(e *entry) bool { return e.freshAt(l.now) || l.mayServeWhileRevalidating(e) }
