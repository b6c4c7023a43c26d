package accesslog

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

func logged(second int, path string) string {
	return `192.0.2.1 - - [` + noon.Add(time.Duration(second)*time.Second).Format(commonTime) + `] "GET ` + path +
		` HTTP/1.1" 200 512 "https://shop.example/" "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"` + "\n"
}

func zip(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = io.WriteString(w, text)
	w.Close()
	return b.String()
}

func write(t testing.TB, logs ...string) (paths []string) {
	dir := t.TempDir()
	for i, log := range logs {
		paths = append(paths, filepath.Join(dir, fmt.Sprint(i, ".log")))
		require.NoError(t, os.WriteFile(paths[i], []byte(log), 0o600))
	}
	return paths
}

func read(t *testing.T, logs ...string) ([]*Entry, *Reader) {
	r, err := Open(write(t, logs...), nil)
	require.NoError(t, err)
	return slices.Collect(r.Entries()), r
}

func times(entries []*Entry) (list []string) {
	for _, e := range entries {
		list = append(list, fmt.Sprint(string(e.Target), " ", e.Arrived.Sub(noon)))
	}
	return list
}

func TestMergesReordersAndSpreads(t *testing.T) {
	logs := []string{logged(9000, "/g"), logged(1, "/a") + logged(200, "/e") + logged(1, "/b") + logged(9001, "/h"), "", zip(logged(0, "/0") + logged(300, "/f"))}
	entries, r := read(t, logs...)
	require.NoError(t, r.Err())
	assert.Equal(t, []string{"/0 0s", "/a 1s", "/b 1.5s", "/e 3m20s", "/f 5m0s", "/g 2h30m0s", "/h 2h30m1s"}, times(entries))
	done, total := r.Progress()
	assert.EqualValues(t, len(strings.Join(logs, "")), total)
	assert.Equal(t, total, done)

	entries, _ = read(t, logged(0, "/a"), logged(0, "/b"))
	assert.Equal(t, []string{"/a 0s", "/b 500ms"}, times(entries))
}

func TestLateLinesGetTheCurrentTime(t *testing.T) {
	entries, r := read(t, logged(10, "/a")+logged(400, "/c")+logged(5, "/b"))
	assert.Equal(t, []string{"/a 10s", "/b 10s", "/c 6m40s"}, times(entries))
	assert.EqualValues(t, 1, r.Summary().Late)
}

func TestReorderIsBounded(t *testing.T) {
	for size, most := range map[int]int{1: holdEntries, 1 << 20: holdBytes >> 20} {
		emitted, target := 0, make([]byte, size)
		o := newReorder(func(*Entry) { emitted++ })
		for range most + 5 {
			o.add(pending{&Entry{Arrived: noon, Target: target}, true}, noon)
		}
		assert.Equal(t, most+1, emitted)
		o.flush()
		assert.Zero(t, o.late)
		assert.Less(t, o.now.Sub(noon), time.Second)
	}
}

func TestFilesAreOpenOnlyWhileNeeded(t *testing.T) {
	var logs []string
	for i := range 50 {
		logs = append(logs, logged((50-i)*600, "/"))
	}
	r, err := Open(write(t, logs...), nil)
	require.NoError(t, err)
	emitted := 0
	require.NoError(t, r.merge(t.Context(), new(parser), newReorder(func(*Entry) {
		emitted++
		assert.Len(t, slices.DeleteFunc(slices.Clone(r.sources), func(s *source) bool { return s.lines == nil }), 1)
	})))
	assert.Equal(t, 49, emitted)
}

func TestUnreadableLines(t *testing.T) {
	long := "/" + strings.Repeat("a", maxLine/2)
	entries, r := read(t, "\nGET /a?token=secret x\n"+logged(0, long+long)+logged(0, long)+strings.Repeat("junk\n", 6)+head+` "-" 400 0`)
	require.NoError(t, r.Err())
	require.Len(t, entries, 1)
	s, file := r.Summary(), r.sources[0].name
	assert.Equal(t, []int64{8, 1}, []int64{s.Unreadable, s.NoRequest})
	assert.Equal(t, []Sample{{file, 2, "GET /a x"}, {file, 3, logged(0, long)[:120]}, {file, 5, "junk"}, {file, 6, "junk"}, {file, 7, "junk"}}, s.Samples)
}

func TestHugeLineTakesBoundedMemory(t *testing.T) {
	r, err := Open([]string{"-"}, strings.NewReader(strings.Repeat("a", 64<<20)+"\n"+logged(0, "/")))
	require.NoError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	assert.Len(t, slices.Collect(r.Entries()), 1)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(16<<20))
}

func TestErrorsNameTheFile(t *testing.T) {
	good := logged(0, "/")
	_, err := Open([]string{"absent.log"}, nil)
	assert.ErrorContains(t, err, "absent.log")
	_, r := read(t, good, "junk\n")
	assert.ErrorContains(t, r.Err(), "1.log: no readable line: "+formatList)
	_, r = read(t, "")
	assert.ErrorContains(t, r.Err(), "0.log: no readable line")
	for _, length := range []int{3, 12, 60, len(zip(good)) - 1} {
		_, r = read(t, good, zip(good)[:length])
		assert.ErrorContains(t, r.Err(), "1.log: the gzip data is cut off", length)
	}
}

func TestStoppingEndsTheWaitForInput(t *testing.T) {
	stdin, w := io.Pipe()
	defer w.Close()
	go func() { _, _ = io.WriteString(w, strings.Repeat(logged(0, "/"), 2000)+logged(999, "/")) }()
	r, err := Open([]string{"-"}, stdin)
	require.NoError(t, err)
	for range r.Entries() {
		break
	}
	assert.NoError(t, r.Err())
	assert.Nil(t, r.sources[0].lines)
	_, total := r.Progress()
	assert.Zero(t, total)
}

func BenchmarkCombined(b *testing.B) {
	const lines = 500_000
	var log strings.Builder
	for i := range lines {
		log.WriteString(logged(i/100, fmt.Sprint("/products/", i)))
	}
	paths := write(b, log.String())
	log.Reset()
	for b.Loop() {
		r, err := Open(paths, nil)
		require.NoError(b, err)
		n := 0
		for range r.Entries() {
			n++
		}
		require.Equal(b, lines, n)
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*lines), "ns/line")
}
