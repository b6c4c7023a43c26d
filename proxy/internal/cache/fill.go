package cache

import (
	"net/http"
	"slices"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Fill stores the upstream's answer if it may, and says so in Cache-Status. It
// reads the body first, so a slow client holds up no fetch. An error is that body's.
func (l *Lookup) Fill(answer *message.Response) error {
	if l.refreshing && answer.Status < http.StatusInternalServerError {
		l.dropEntry()
	}
	if l.bypass != "" {
		answer.Fields.AddString("Cache-Status", "sluice; fwd=bypass; detail="+l.bypass)
		return nil
	}
	fetched := time.Now()
	lifetime, refusal := l.judge(answer)
	if refusal == "" {
		if err := answer.Body.Gather(maxSize); err != nil {
			return err
		}
		if answer.Body.Rest != nil {
			refusal = "too-large"
		}
	}
	if refusal != "" {
		answer.Fields.AddString("Cache-Status", "sluice; fwd=miss; detail="+refusal)
		return nil
	}
	l.store(answer, terms{Status: uint16(answer.Status), FreshFor: lifetime, KeepFor: lifetime}, fetched)
	answer.Fields.AddString("Cache-Status", "sluice; fwd=miss; stored")
	return nil
}

// judge returns how long an answer may be stored, or why it may not.
func (l *Lookup) judge(answer *message.Response) (lifetime time.Duration, refusal string) {
	fields := answer.Fields
	lifetime, listed := l.rule.TTL.For(answer.Status)
	for directive := range fields.Members("Cache-Control") {
		name, _ := message.CutPair(directive)
		for _, ban := range []string{"no-store", "no-cache", "private"} {
			if message.EqualFold(name, ban) {
				return 0, ban
			}
		}
	}
	switch {
	case !l.request.Is(http.MethodGet):
		return 0, "method"
	case !listed || answer.Status == http.StatusPartialContent || answer.Status == http.StatusNotModified:
		return 0, "status"
	case fields.Has("Set-Cookie"):
		return 0, "set-cookie"
	case fields.Lists("Vary", "*"):
		return 0, "vary"
	case fields.Has("Trailer") || message.HasPrefixFold(fields.Get("Content-Type"), "text/event-stream"):
		return 0, "stream"
	}
	return lifetime, ""
}

func (l *Lookup) store(answer *message.Response, t terms, fetched time.Time) {
	trip := l.request.Trip
	t.Stamp = stampOf(l.tags)
	if fetched.Add(t.KeepFor).After(l.tagsUntil) {
		l.cache.storage.makeVersions(trip, slices.Clone(l.tags), t.KeepFor)
	}
	fields := slices.DeleteFunc(slices.Clone(answer.Fields), func(f message.Field) bool {
		return f.Is("X-Trace-Id") || f.Is("Age")
	})
	k := l.key
	if vary := varyOf(fields); len(vary) > 0 {
		l.put(k, newEntry(k, terms{Stamp: t.Stamp, KeepFor: t.KeepFor}, fetched, vary, nil))
		k = l.keyer.variant(k, vary, &l.request)
	}
	l.put(k, newEntry(k, t, fetched, fields, answer.Body.Bytes))
	trip.Wait()
}

func (l *Lookup) put(k key, e *entry) {
	l.cache.local.Set(k, e)
	l.cache.storage.put(l.request.Trip, k, e)
}

// varyOf returns an answer's Vary lines. An encoded answer varies by Accept-Encoding, whether it says so or not.
func varyOf(fields message.Fields) (vary message.Fields) {
	for name := range fields.Members("Vary") {
		vary.Add("Vary", name)
	}
	if fields.Has("Content-Encoding") && !vary.Lists("Vary", "Accept-Encoding") {
		vary.AddString("Vary", "Accept-Encoding")
	}
	return vary
}

// dropEntry makes way for a refreshed answer. Every replica may hold the old one, so the entry's own tag is replaced.
func (l *Lookup) dropEntry() {
	trip, own := l.request.Trip, l.tags[len(l.tags)-1:]
	before := own[0].version
	l.cache.storage.readVersions(trip, own)
	trip.Wait()
	overtaken := own[0].version != before
	l.cache.Invalidate(trip, []Tag{own[0].tag})
	// Of two refreshes that overlap, nobody can tell which answer is the newer.
	if l.bypass == "" && (overtaken || !l.cache.storage.makeVersions(trip, own, tagLife)) {
		l.bypass = "overtaken"
	}
}
