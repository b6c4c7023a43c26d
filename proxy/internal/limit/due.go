package limit

import "container/heap"

// dueHeap orders states by when they may have refilled, earliest first. It has the times itself, since
// following a pointer for each comparison would miss the CPU's cache.
type dueHeap []dueState

type dueState struct {
	// due is no later than when the state has refilled. It is brought up to date only when it comes.
	due micros
	*state
}

// dueBy returns the first state if it is due by then, and otherwise nil.
func (h dueHeap) dueBy(by micros) *state {
	if len(h) == 0 || h[0].due > by {
		return nil
	}
	return h[0].state
}

func (h *dueHeap) add(s *state, due micros) {
	heap.Push(h, s)
	h.move(s, due)
}

func (h *dueHeap) move(s *state, due micros) {
	(*h)[s.index].due = due
	heap.Fix(h, s.index)
}

func (h *dueHeap) removeFirst() { heap.Pop(h) }

// The rest implements heap.Interface.

func (h dueHeap) Len() int           { return len(h) }
func (h dueHeap) Less(i, j int) bool { return h[i].due < h[j].due }

func (h dueHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *dueHeap) Push(x any) {
	s := x.(*state)
	s.index = len(*h)
	*h = append(*h, dueState{never, s})
}

func (h *dueHeap) Pop() any {
	last := len(*h) - 1
	s := (*h)[last].state
	(*h)[last], *h = dueState{}, (*h)[:last]
	return s
}
