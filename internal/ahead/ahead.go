// Package ahead lets the stages of a pipeline of iterators run on different cores.
package ahead

import "iter"

const (
	// batchBytes is large enough that goroutines seldom wake each other, and small enough for a CPU's cache.
	batchBytes = 256 << 10
	// maxBatches is how many batches may wait for the consumer.
	maxBatches = 4
)

// Of runs seq on a goroutine of its own, and yields its values in order. size tells about how many bytes a
// value holds, which bounds how far seq gets ahead. A loop over the result ends only once seq has returned.
func Of[T any](seq iter.Seq[T], size func(T) int) iter.Seq[T] {
	return func(yield func(T) bool) {
		batches, stopped := make(chan []T, maxBatches), make(chan struct{})
		go produce(seq, size, batches, stopped)
		defer func() {
			close(stopped)
			for open := true; open; {
				_, open = <-batches
			}
		}()
		for batch := range batches {
			for _, value := range batch {
				if !yield(value) {
					return
				}
			}
		}
	}
}

func produce[T any](seq iter.Seq[T], size func(T) int, batches chan<- []T, stopped <-chan struct{}) {
	defer close(batches)
	var batch []T
	bytes := 0
	for value := range seq {
		if batch, bytes = append(batch, value), bytes+size(value); bytes < batchBytes {
			continue
		}
		select {
		case <-stopped:
			return
		default:
			batches <- batch
			batch, bytes = make([]T, 0, len(batch)), 0
		}
	}
	batches <- batch
}
