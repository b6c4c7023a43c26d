package allowance

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"
	"time"

	"github.com/sluice-proxy/sluice/proxy/internal/luastruct"
)

// These keep a report to about a millisecond of Redis's time. Once it is full, requests ask Redis.
const maxKeys, maxPermits = 384, 1024

// Report tells Redis what a lease has spent. The limit's report.lua describes its fields, and reads what Append writes.
type Report struct {
	id                         [8]byte
	serial, allowance, version int64
	quiet                      bool

	keys    []reportedKey
	permits []permit
	// numbers has the place of each key in keys, by its hash, and text has the keys' bytes.
	numbers map[uint64]int
	text    []byte
}

type reportedKey struct {
	hash    uint64
	text    []byte
	permits int64
}

type permit struct {
	key   int
	stamp int64
}

func newReport() *Report { return &Report{numbers: map[uint64]int{}} }

func (r *Report) empty() bool { return len(r.permits) == 0 }

func (r *Report) halfFull() bool { return len(r.keys) == maxKeys/2 || len(r.permits) == maxPermits/2 }

func (r *Report) count(hash uint64) int64 {
	if number, known := r.numbers[hash]; known {
		return r.keys[number].permits
	}
	return 0
}

// add reports false if there is no room, or another key has the same hash.
func (r *Report) add(hash uint64, key []byte, stamp int64) bool {
	number, known := r.numbers[hash]
	if len(r.permits) == maxPermits || !known && len(r.keys) == maxKeys || known && !bytes.Equal(r.keys[number].text, key) {
		return false
	}
	if !known {
		number, r.text = len(r.keys), append(r.text, key...)
		r.numbers[hash], r.keys = number, append(r.keys, reportedKey{hash: hash, text: r.text[len(r.text)-len(key):]})
	}
	r.keys[number].permits++
	r.permits = append(r.permits, permit{number, stamp})
	return true
}

func (r *Report) remove(hash uint64, stamp int64) bool {
	number, known := r.numbers[hash]
	for i := len(r.permits) - 1; known && i >= 0; i-- {
		if r.permits[i] != (permit{number, stamp}) {
			continue
		}
		r.permits = slices.Delete(r.permits, i, i+1)
		// Requests that another limit turns away would otherwise fill the report with their keys.
		if r.keys[number].permits--; r.keys[number].permits == 0 && number == len(r.keys)-1 {
			delete(r.numbers, hash)
			r.keys, r.text = r.keys[:number], r.text[:len(r.text)-len(r.keys[number].text)]
		}
		return true
	}
	return false
}

func (r *Report) clear() {
	r.keys, r.permits, r.text = r.keys[:0], r.permits[:0], r.text[:0]
	clear(r.numbers)
}

// Keys yields the keys in the order in which the permits number them.
func (r *Report) Keys() iter.Seq[*[]byte] {
	return func(yield func(*[]byte) bool) {
		for i := range r.keys {
			if !yield(&r.keys[i].text) {
				return
			}
		}
	}
}

// Append appends the script's REPORT and its PERMITs.
func (r *Report) Append(b []byte) []byte {
	b = luastruct.AppendNumber(luastruct.AppendNumber(append(b, r.id[:]...), r.serial), r.allowance)
	b = luastruct.AppendBool(luastruct.AppendNumber(b, r.version), r.quiet)
	for _, p := range r.permits {
		b = luastruct.AppendNumber(luastruct.AppendShort(b, p.key), p.stamp)
	}
	return b
}

// reply is Redis's answer to a report.
type reply struct {
	now, version     int64
	renewed, holding bool
	usages, hot      []byte
}

const replySize, usageSize = 18, 8

func (r *Report) readReply(b []byte) (_ reply, ok bool) {
	end := replySize + usageSize*len(r.keys)
	if len(b) < end {
		return reply{}, false
	}
	return reply{luastruct.Number(b), luastruct.Number(b[8:]), b[16] == 1, b[17] == 1, b[replySize:end], b[end:]}, true
}

func (r *reply) usage(key int) Usage {
	b := r.usages[usageSize*key:]
	return Usage{int64(binary.LittleEndian.Uint32(b)), time.Duration(binary.LittleEndian.Uint32(b[4:])) * time.Microsecond}
}
