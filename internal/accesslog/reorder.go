package accesslog

import (
	"container/heap"
	"slices"
	"time"
)

// Servers write a line when a request ends, so entries wait for earlier ones, within these bounds.
const (
	holdSeconds = 5 * 60
	holdEntries = 100_000
	holdBytes   = 32 << 20
)

// pending is an entry on its way into order. It is coarse if its time has only whole seconds.
type pending struct {
	*Entry
	coarse bool
}

// reorder collects entries by their second, and sorts each second when it is let go.
type reorder struct {
	emit          func(*Entry)
	held          map[int64]*[]pending
	seconds       minHeap[int64]
	entries, size int
	spare         []pending
	now           time.Time
	late          int64
}

func newReorder(emit func(*Entry)) *reorder {
	return &reorder{emit: emit, held: map[int64]*[]pending{}, seconds: minHeap[int64]{less: func(a, b int64) bool { return a < b }}}
}

// add goes by when this line was written and not by the latest time seen, so that one line from
// the future does not end the reordering of all that follow.
func (o *reorder) add(p pending, written time.Time) {
	second := p.Arrived.Unix()
	group := o.held[second]
	if group == nil {
		group = new(o.spare)
		o.spare = nil
		o.held[second] = group
		heap.Push(&o.seconds, second)
	}
	*group = append(*group, p)
	o.entries++
	o.size += p.Weight()
	for o.entries > 0 && (o.entries > holdEntries || o.size > holdBytes || o.seconds.items[0] < written.Unix()-holdSeconds) {
		o.release()
	}
}

func (o *reorder) flush() {
	for o.entries > 0 {
		o.release()
	}
}

// release emits the earliest second.
func (o *reorder) release() {
	second := heap.Pop(&o.seconds).(int64)
	group := *o.held[second]
	delete(o.held, second)
	o.spread(group)
	slices.SortStableFunc(group, func(a, b pending) int { return a.Arrived.Compare(b.Arrived) })
	for _, p := range group {
		if p.Arrived.Before(o.now) {
			p.Arrived = o.now
			o.late++
		}
		o.now = p.Arrived
		o.entries--
		o.size -= p.Weight()
		o.emit(p.Entry)
	}
	// The next second is likely as busy. A large slice is dropped, so that bursts do not add up.
	if clear(group); cap(group) <= 4096 {
		o.spare = group[:0]
	}
}

// spread places the coarse entries evenly over their second, or over what is left of it.
func (o *reorder) spread(group []pending) {
	var from, count, i time.Duration
	if o.now.Unix() == group[0].Arrived.Unix() {
		from = time.Duration(o.now.Nanosecond())
	}
	for _, p := range group {
		if p.coarse {
			count++
		}
	}
	for _, p := range group {
		if p.coarse {
			p.Arrived = p.Arrived.Add(from + time.Duration(int64(time.Second-from)*int64(i)/int64(count)))
			i++
		}
	}
}

// minHeap is a slice for container/heap.
type minHeap[T any] struct {
	items []T
	less  func(a, b T) bool
}

func (h *minHeap[T]) Len() int           { return len(h.items) }
func (h *minHeap[T]) Less(i, j int) bool { return h.less(h.items[i], h.items[j]) }
func (h *minHeap[T]) Swap(i, j int)      { h.items[i], h.items[j] = h.items[j], h.items[i] }
func (h *minHeap[T]) Push(x any)         { h.items = append(h.items, x.(T)) }

func (h *minHeap[T]) Pop() any {
	last := h.items[len(h.items)-1]
	h.items = h.items[:len(h.items)-1]
	return last
}
