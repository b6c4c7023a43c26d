// Package luastruct writes and reads the little-endian fields that scripts in Redis handle with the struct library.
package luastruct

import (
	"encoding/binary"
	"math"
)

// AppendBool appends a B that is 0 or 1.
func AppendBool(dst []byte, b bool) []byte {
	if b {
		return append(dst, 1)
	}
	return append(dst, 0)
}

// AppendShort appends an H.
func AppendShort(dst []byte, n int) []byte { return binary.LittleEndian.AppendUint16(dst, uint16(n)) }

// AppendNumber appends a d, which is the only number that Lua has.
func AppendNumber[N ~int64](dst []byte, n N) []byte {
	return binary.LittleEndian.AppendUint64(dst, math.Float64bits(float64(n)))
}

// Number reads a d from the start of b.
func Number(b []byte) int64 { return int64(math.Float64frombits(binary.LittleEndian.Uint64(b))) }
