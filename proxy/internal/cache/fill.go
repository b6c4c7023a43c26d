package cache

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Fill stores the upstream's answer if it may, and says so in Cache-Status. It waits for the body
// for a second at most, and not once the client has left. It returns an error only if that body broke off.
func (l *Lookup) Fill(answer *message.Response) error {
	if l.refreshing && answer.Status < http.StatusInternalServerError {
		l.dropEntry()
	}
	status := "sluice; fwd=miss"
	switch {
	case l.bypass != "":
		l.result = l.rule.bypasses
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
			l.result = l.rule.revalidated
			l.entry.freshen(answer)
		}
	}

	refusal, err := l.keep(answer)
	if err != nil {
		return err
	}
	switch l.refusal = refusal; {
	case l.unstored != "":
		status = "sluice; fwd=bypass; detail=" + l.unstored
	case refusal == "":
		status += "; stored"
	default:
		status += "; detail=" + refusal
	}
	if names := l.keyer.names(); len(names) > 0 && l.unstored == "" {
		status += `; key="` + strings.Join(names, " ") + `"` // field names need no escaping
	}
	answer.Fields.AddString("Cache-Status", status)
	if l.rewritten && refusal != stillArriving { // A 304 would cut off the body that is to be stored.
		l.applyConditions(answer)
	}
	return nil
}

// stillArriving stands in for a refusal when the answer is sent on before it is known whether it will be stored.
const stillArriving = "still-arriving"

// keep stores the answer, or returns why not.
func (l *Lookup) keep(answer *message.Response) (refusal string, err error) {
	if l.mayServeOnError(answer.Status) {
		return "status", nil
	}
	var superseded []stored
	if l.entry != nil && l.fetchesWhole() && supersedes(answer.Status) {
		// Unless it is replaced, the expired entry must go, so that it is not served stale.
		superseded = []stored{{l.slot, new(entry)}}
	}
	fetched, body := l.cache.clock.Now(), &answer.Body
	t, refusal := l.storable(answer, l.now, fetched)
	switch {
	case refusal != "":
	case max(body.Length, int64(len(body.Bytes))) > l.rule.MaxSize:
		refusal = "too-large"
	case body.Rest == nil:
		if l.keepWhole(l.draft(answer, t, fetched), body) {
			return "", nil
		}
		refusal = "no-memory"
	default:
		d := l.draft(answer, t, fetched)
		d.superseded = superseded
		if l.gathering = l.gather(d, body); l.gathering != nil {
			return l.awaitBody(body)
		}
		refusal = "no-memory"
	}
	if l.likelyToRecur(refusal, answer.Status) {
		l.cache.unstorable.add(l.slot, fetched)
	}
	l.miss.end(l.request.Batch, superseded...)
	return refusal, nil
}

// keepWhole stores a body that is at hand, and reports whether the budget had room for its copy.
func (l *Lookup) keepWhole(d draft, body *message.Body) bool {
	held, ok := l.cache.bodies.reserve(int64(len(body.Bytes)), 0)
	if !ok {
		return false
	}
	defer l.cache.bodies.Release(held)
	d.encoded = append(d.encoded, body.Bytes...)
	l.miss.end(l.request.Batch, d.finish(l.cache)...)
	return true
}

// awaitBody waits a while for the body that is being gathered, and points the answer at it.
func (l *Lookup) awaitBody(body *message.Body) (refusal string, err error) {
	g, patience := l.gathering, holdBack
	if l.request.Background {
		patience = l.request.GatherTime
	}
	body.Bytes, body.Rest = nil, g
	// Once the body is whole, wait for it to be stored too, so that Cache-Status can say so.
	if l.wait(g.received, patience) != happened || l.wait(g.done, l.request.GatherTime) != happened {
		return stillArriving, nil
	}
	switch {
	case g.err != nil && !errors.Is(g.err, io.EOF):
		return "", g.err
	case g.entry != nil:
		*body = message.BodyOf(g.entry.body)
	}
	return g.refusal, nil
}

// supersedes reports whether an answer with this status shows that an earlier one no longer holds.
func supersedes(status int) bool {
	return status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusNotModified
}

// draft starts the answer's entry.
func (l *Lookup) draft(answer *message.Response, t metadata, fetched time.Time) draft {
	t.Stamp = l.stamp
	d := draft{key: l.key, slot: l.slot, metadata: t, fetched: fetched, tags: tagsOf(l.tags)}
	fields := slices.DeleteFunc(slices.Clone(answer.Fields), l.forThisRequestOnly)
	if vary := varyOf(fields); len(vary) > 0 {
		lasts := t.KeepFor
		if l.varyMarker != nil { // it serves the other variants too
			lasts = max(lasts, l.varyMarker.timeLeft(fetched))
		}
		marker := newEntry(l.key, metadata{Stamp: t.Stamp, FreshFor: lasts, KeepFor: lasts}, fetched, vary, nil)
		marker.tags = d.tags
		d.varyMarker, d.key = []stored{{l.key, marker}}, l.keyer.variant(l.rule, l.key, vary, &l.request)
	}
	l.filled = d.key
	d.encoded = encodeHead(&d.metadata, fields, min(len(answer.Body.Bytes), smallBody))
	d.bodyAt = len(d.encoded)
	return d
}

// forThisRequestOnly reports whether a field of the answer must stay out of its entry. Some
// upstreams echo request fields, and those that the key may lack would reach another caller.
func (l *Lookup) forThisRequestOnly(f message.Field) bool {
	switch name := string(message.AppendFoldedName(make([]byte, 0, 64), f.Name)); name {
	case "x-trace-id", "age", "set-cookie":
		return true
	case "authorization", "cookie":
		return l.rule.crossesCallers()
	case "via", "priority", "accept-encoding", "date", "content-type", "content-language", "content-encoding": // these have a meaning of their own in an answer
		return false
	default:
		if harmless[name] || addressFields[name] || name == l.rule.clientIPHeader || name == "forwarded" {
			return true
		}
		unkeyed := slices.Contains(l.rule.IgnoreHeaders, name) || l.rule.crossesCallers() && marksCaller(name)
		return unkeyed && slices.ContainsFunc(l.request.Fields, func(sent message.Field) bool {
			return message.SameName(sent.Name, f.Name) && bytes.Equal(sent.Value, f.Value)
		})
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

// dropEntry invalidates the entry that a client has asked to refresh. Any replica may hold a copy, so
// on such routes each entry has a tag of its own, the last one, and that tag gets a new version.
func (l *Lookup) dropEntry() {
	batch, own := l.request.Batch, l.tags[len(l.tags)-1:]
	overtaken := l.versionsChanged(slices.Clone(own))
	l.cache.Invalidate(batch, []Tag{own[0].tag})
	// If another refresh ended during this one, it is unknown which answer is newer, so this one is not stored.
	if l.bypass == "" && (overtaken || !l.cache.storage.makeVersions(batch, own, l.tagLife())) {
		l.bypass = "overtaken"
	}
	if l.bypass == "" {
		l.stamp, l.miss.tags[len(l.tags)-1] = stampOf(l.tags), own[0]
	}
}
