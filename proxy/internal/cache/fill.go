package cache

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Rewrite has the upstream's request ask for an answer that can be stored: on
// the expired entry's conditions if there is one, and on none of the client's.
func (l *Lookup) Rewrite(fields *message.Fields) {
	l.now = time.Now()
	if l.rewritten = l.bypass == "" && l.fetchesWhole(); !l.rewritten {
		return
	}
	fields.DeleteFunc(func(f *message.Field) bool { return f.Is("If-None-Match") || f.Is("If-Modified-Since") })
	if l.entry == nil || l.entry.Status != http.StatusOK {
		return
	}
	if etag := l.entry.fields.Get("ETag"); etag != nil {
		fields.Add("If-None-Match", etag)
	}
	if modified := l.entry.fields.Get("Last-Modified"); modified != nil {
		fields.Add("If-Modified-Since", modified)
	}
}

// Fill stores the upstream's answer if it may, and says so in Cache-Status. It
// reads the body first, so a slow client holds up no fetch. An error is that body's.
func (l *Lookup) Fill(answer *message.Response) error {
	if l.refreshing && answer.Status < http.StatusInternalServerError {
		l.dropEntry()
	}
	status, counter := "sluice; fwd=miss", l.rule.misses
	switch {
	case l.bypass != "":
		l.rule.bypasses.Inc()
		answer.Fields.AddString("Cache-Status", "sluice; fwd=bypass; detail="+l.bypass)
		if l.rewritten {
			l.applyConditions(answer)
		}
		return nil
	case l.refreshing:
		status = "sluice; fwd=request"
	case l.entry != nil:
		status = "sluice; fwd=stale; fwd-status=" + strconv.Itoa(answer.Status)
		if l.rewritten && answer.Status == http.StatusNotModified {
			counter = l.rule.revalidated
			l.entry.freshen(answer)
		}
	}
	counter.Inc()

	refusal, err := l.keep(answer)
	if err != nil {
		return err
	}
	if refusal == "" {
		status += "; stored"
	} else {
		status += "; detail=" + refusal
	}
	if names := l.keyer.names(); len(names) > 0 {
		status += `; key="` + strings.Join(names, " ") + `"` // field names need no escaping
	}
	answer.Fields.AddString("Cache-Status", status)
	if l.rewritten {
		l.applyConditions(answer)
	}
	return nil
}

// freshen turns the upstream's 304 into the entry's answer, with the fields that the 304 updates (RFC 9111, 3.2).
func (e *entry) freshen(answer *message.Response) {
	news := &answer.Fields
	// These describe the stored bytes, which have not changed.
	news.DeleteFunc(func(f *message.Field) bool {
		return f.Is("Content-Encoding") || f.Is("Content-Range") || f.Is("Content-MD5") || f.Is("Content-Digest") ||
			f.Is("ETag") && e.fields.Has("ETag")
	})
	updates := *news
	for _, f := range e.fields {
		if !updates.Has(message.String(f.Name)) {
			*news = append(*news, f)
		}
	}
	answer.Status, answer.Reason, answer.Body = int(e.Status), nil, message.BodyOf(e.body)
}

// keep stores the answer, or returns why not.
func (l *Lookup) keep(answer *message.Response) (refusal string, err error) {
	if l.mayServeOnError(answer.Status) {
		return "status", nil
	}
	fetched := time.Now()
	t, refusal := l.judge(answer, l.now, fetched)
	if refusal == "" {
		if err := answer.Body.Gather(l.rule.MaxSize); err != nil {
			return "", err
		}
		if answer.Body.Rest != nil || answer.Body.Length > l.rule.MaxSize {
			refusal = "too-large"
		}
	}
	switch {
	case refusal == "":
		l.store(answer, t, fetched)
	case l.entry != nil && l.rewritten && answer.Status < http.StatusInternalServerError && answer.Status != http.StatusTooManyRequests:
		// The expired entry has been superseded, and must not be served stale.
		l.cache.local.Invalidate(l.slot)
		l.landFlight(l.request.Trip, stored{l.slot, new(entry)})
	}
	return refusal, nil
}

func (l *Lookup) store(answer *message.Response, t terms, fetched time.Time) {
	t.Stamp = stampOf(l.tags)
	fields := slices.DeleteFunc(slices.Clone(answer.Fields), func(f message.Field) bool {
		return f.Is("X-Trace-Id") || f.Is("Age") || f.Is("Set-Cookie")
	})
	var puts []stored
	k := l.key
	if vary := varyOf(fields); len(vary) > 0 {
		lasts := t.KeepFor
		if l.signpost != nil { // it serves the other variants too
			lasts = max(lasts, l.signpost.timeLeft(fetched))
		}
		puts = append(puts, stored{k, newEntry(k, terms{Stamp: t.Stamp, FreshFor: lasts, KeepFor: lasts}, fetched, vary, nil)})
		k = l.keyer.variant(k, vary, &l.request)
	}
	puts = append(puts, stored{k, newEntry(k, t, fetched, fields, answer.Body.Bytes)})
	for _, s := range puts {
		l.cache.local.Set(s.key, s.entry)
	}
	l.landFlight(l.request.Trip, puts...)
	if fetched.Add(t.KeepFor).After(l.tagsUntil) {
		l.cache.storage.makeVersions(l.request.Trip, l.tags, t.KeepFor)
	}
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
	overtaken := l.changed(own)
	l.cache.Invalidate(trip, []Tag{own[0].tag})
	// Of two refreshes that overlap, nobody can tell which answer is the newer.
	if l.bypass == "" && (overtaken || !l.cache.storage.makeVersions(trip, own, l.tagLife())) {
		l.bypass = "overtaken"
	}
}

// changed reads the tags' versions again, and reports whether any may differ.
func (l *Lookup) changed(tags []versioned) bool {
	again := make([]versioned, len(tags))
	for i := range tags {
		again[i].tag = tags[i].tag
	}
	l.cache.storage.readVersions(l.request.Trip, again)
	l.request.Trip.Wait()
	return stampOf(again) != stampOf(tags)
}

func (l *Lookup) mayServeOnError(status int) bool {
	failed := status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
	return failed && l.entry != nil && l.entry.expiredFor(time.Now()) < l.entry.IfError
}

// ServeOnError fills in the expired entry in place of an error, if stale_if_error allows and it has not been invalidated.
func (l *Lookup) ServeOnError(answer *message.Response, status int) bool {
	if !l.mayServeOnError(status) || l.request.Background || l.changed(l.tags) {
		return false
	}
	l.rule.stale.Inc()
	l.now = time.Now()
	l.answerFromEntry(answer, "sluice; fwd=stale; fwd-status="+strconv.Itoa(status)+"; detail=stale-if-error")
	return true
}
