package idempotency

import (
	"encoding/binary"
	"math/rand/v2"
)

// state is how far a record's request has come. The scripts know the same letters.
type state byte

const (
	pending  state = 'P'
	answered state = 'A'
	// unknown means that the request was sent and no whole answer came. A pending record whose lease has ended reads as this.
	unknown state = 'U'
	// notKept means that the answer was too large for max_size, or for the room that was left.
	notKept state = 'N'
)

// owner is a random name for one reservation. It must be unique, and need not be secret.
type owner [16]byte

func newOwner() (o owner) {
	binary.LittleEndian.PutUint64(o[:], rand.Uint64())
	binary.LittleEndian.PutUint64(o[8:], rand.Uint64())
	return o
}

type record struct {
	state   state
	owner   owner
	request fingerprint
	// answer is nil if it is stored apart, and answerSize is its length either way.
	answer     []byte
	answerSize int64
}

// isApart reports whether Redis keeps the answer under a key of its own.
func (r *record) isApart() bool { return r.answerSize > largestInline }

// headSize is the length of an encoded record without its answer. The scripts read its state and owner.
const headSize = 1 + 16 + 16 + 16 + 8 + 1 + 8

// appendHead leaves out the answer, which follows it if it is stored with the record.
func (r *record) appendHead(b []byte) []byte {
	b = append(append(append(append(b, byte(r.state)), r.owner[:]...), r.request.head[:]...), r.request.body[:]...)
	b = append(binary.BigEndian.AppendUint64(b, uint64(r.request.size)), 0)
	if r.request.whole {
		b[len(b)-1] = 1
	}
	return binary.BigEndian.AppendUint64(b, uint64(len(r.answer)))
}

// decodeRecord returns nil for a value that is no record.
func decodeRecord(b []byte) *record {
	if len(b) < headSize {
		return nil
	}
	r := &record{state: state(b[0]), owner: owner(b[1:]), answerSize: int64(binary.BigEndian.Uint64(b[58:]))}
	r.request.head = [16]byte(b[17:])
	r.request.setBody(b[33:], int64(binary.BigEndian.Uint64(b[49:])), b[57] == 1)
	if r.state == answered && len(b) > headSize {
		r.answer = b[headSize:]
	}
	return r
}
