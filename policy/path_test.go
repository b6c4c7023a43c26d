package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const anyUUID = "0a0e8400-e29b-01d4-a716-006655440000"

var spellings = map[string][]string{
	"/":                        {"", "//", "/;a"},
	"/api/a":                   {"/API/A", "//api///a/", "/%61pi/%41", "/api;v=1/a;", "/api/;x/a"},
	"/a%2Fb":                   {"/a%2fb", "/A%2FB"},
	"/a%252fb":                 {"/a%252Fb"},
	"/a%3Bb":                   {"/a%3bb;c"},
	"/%25zz%25":                {"/%zz%"},
	"/%C3%A9%FF":               {"/é\xff", "/É%ff"},
	"/7":                       {"/007", "/+7", "/%2B07", "/%37", "/00000000000000000000000000000007", "/0-0-0-0-7"},
	"/-7":                      {"/-007"},
	"/0":                       {"/-0", "/+000"},
	"/7.0/.../.a":              {"/7%2E0/.../.A"},
	"/99999999999999999999999": {"/099999999999999999999999"},
	"/00" + anyUUID[2:]:        {"/0x0e8400e29b01d4a716006655440000"},
	"/" + anyUUID: {
		"/" + strings.ToUpper(anyUUID), "/%7B" + anyUUID + "%7D",
		"/0A0E8400e29b01d4a716006655440000", "/a0e8400-e29b-1d4-a716-6655440000",
		"/urn:uuid:" + anyUUID, "/0a0e-8400e29b01d4a716006655440000-", "/+a0e8400e29b01d4a716006655440000", "/٠a0e8400e29b01d4a716006655440000",
	},
}

func TestSpellingsShareACanonicalText(t *testing.T) {
	t.Parallel()
	var path Path // reused, as a server would
	for want, others := range spellings {
		for _, raw := range append([]string{want}, others...) {
			require.NoError(t, path.Parse([]byte(raw)))
			assert.Equal(t, "x"+want, string(path.AppendCanonical([]byte("x"))), raw)
		}
	}
}

func TestDotSegments(t *testing.T) {
	t.Parallel()
	for _, raw := range []string{"/.", "/a/../b", "/a/./", "/%2e%2E/a", "/.%2e", "/..;x/a", "/.;", "/..%3Bx"} {
		assert.ErrorIs(t, new(Path).Parse([]byte(raw)), ErrDotSegment, raw)
	}
}

func TestLastSegment(t *testing.T) {
	t.Parallel()
	for raw, want := range map[string]string{"/": "", "/a/007/": "007", "/a/B%2Fc;d": "B/c"} {
		assert.Equal(t, want, string(mustPath(t, raw).AppendLast(nil)), raw)
	}
}

func FuzzPath(f *testing.F) {
	for _, others := range spellings {
		for _, raw := range others {
			f.Add(raw)
		}
	}
	f.Fuzz(func(t *testing.T, raw string) {
		var path Path
		if err := path.Parse([]byte(raw)); err != nil {
			require.ErrorIs(t, err, ErrDotSegment)
			return
		}
		canonical := string(path.AppendCanonical(nil))
		for _, other := range []string{canonical, strings.ToUpper(canonical), strings.ReplaceAll(raw, "/", ";p//") + "/"} {
			require.Equal(t, canonical, string(mustPath(t, other).AppendCanonical(nil)))
		}
	})
}
