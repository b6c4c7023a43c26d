package ahead

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestValuesComeWholeAndInOrder(t *testing.T) {
	for _, count := range []int{0, 1, 3, 4, 1000} {
		var values []int
		for i := range count {
			values = append(values, i)
		}
		require.Equal(t, values, slices.Collect(Of(slices.Values(values), func(int) int { return batchBytes / 3 })))
	}
}

func TestAStoppedLoopWaitsForAProducerThatWasNotFarAhead(t *testing.T) {
	made, returned := 0, false
	endless := func(yield func(int) bool) {
		for made++; yield(made); made++ {
			continue
		}
		returned = true
	}
	for range Of(endless, func(int) int { return batchBytes }) {
		break
	}
	require.True(t, returned)
	require.LessOrEqual(t, made, maxBatches+3) // One was consumed, one was being sent, and one came too late.
}
