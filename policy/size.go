package policy

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
)

var cacheSizeKind = sizeKind(1<<10, 1<<50)

// sizeKind reads a number of bytes, such as 64MiB, within bounds.
func sizeKind(least, most uint64) kind[int64] {
	return scalar("1MiB", func(text string) (int64, error) {
		size, err := humanize.ParseBytes(text)
		switch {
		case err != nil:
			return 0, errors.New("write a size such as 512KiB, 1MiB or 2GiB")
		case size < least || size > most:
			return 0, fmt.Errorf("must be from %s to %s", humanize.IBytes(least), humanize.IBytes(most))
		}
		return int64(size), nil
	})
}
