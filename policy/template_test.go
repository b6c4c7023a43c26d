package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type fixedValues map[Variable]string

func (vs fixedValues) AppendValue(dst []byte, v Variable) []byte { return append(dst, vs[v]...) }

func mustTemplate(t testing.TB, text string) *Template {
	t.Helper()
	template, err := parseTemplate(text)
	require.NoError(t, err)
	return template
}

func hashOf(value string) string { return string(AppendHash(nil, []byte(value))) }

var longValue = strings.Repeat("x", maxPlainValue+1)

func sampleScope(t testing.TB) Scope {
	t.Helper()
	pattern, err := parsePattern("/{id:int}/{uuid:uuid}/{name}/{long}/{fits}")
	require.NoError(t, err)
	return Scope{pattern, mustPath(t, "/007/"+strings.ToUpper(anyUUID)+"/A-b:%20%25|é/"+longValue+"/"+longValue[1:]), fixedValues{
		{Source: FromClientIP}:    "2001:db8::/64",
		{Source: FromMethod}:      "GET",
		{Source: FromHost}:        "a.example",
		{Source: FromCreated}:     "+07",
		{FromHeader, "x-api-key"}: "abc",
		{FromQuery, "id"}:         "7",
		{FromCookie, "Session"}:   "a b",
	}}
}

func TestRendering(t *testing.T) {
	t.Parallel()
	scope := sampleScope(t)
	for _, c := range []struct{ template, plain, key string }{
		{template: "", plain: ""},
		{template: "project:{id}", plain: "project:7"},
		{template: "project:{created}", plain: "project:7"},
		{template: "{uuid}", plain: anyUUID},
		{template: "{name}-x", plain: "A-b%3A%20%25%7C%C3%A9-x"},
		{template: "{name}-{id}", plain: "A%2Db%3A%20%25%7C%C3%A9-7"},
		{template: "{id}{id}x{id} {id}x", plain: "7|7|x7|%207x"},
		{template: "{method}:{host}", plain: "GET:a.example"},
		{template: "{client_ip}", plain: "2001:db8::/64"},
		{template: "{id}:{client_ip}", plain: "7:2001:db8::/64"},
		{template: "{client_ip}:{id}", plain: "2001%3Adb8%3A%3A/64:7"},
		{template: "a:{header.Missing}", plain: "a:"},
		{template: "{fits}", plain: longValue[1:]},
		{"{long}", longValue, hashOf(longValue)},
		{"{header.X-API-Key}", "abc", "sha256:ba7816bf8f01cfea414140de5dae2223"},
		{"project:{query.id}", "project:7", "project:" + hashOf("7")},
		{"{cookie.Session}", "a%20b", hashOf("a b")},
	} {
		if c.key == "" {
			c.key = c.plain
		}
		template := mustTemplate(t, c.template)
		assert.Equal(t, "%"+c.plain, string(template.AppendPlain([]byte("%"), scope)), c.template)
		assert.Equal(t, "%"+c.key, string(template.AppendKey([]byte("%"), scope)), c.template)
	}
}

func TestCreatedIsCanonical(t *testing.T) {
	t.Parallel()
	for created, want := range map[string]string{"007": "7", strings.ToUpper(anyUUID): anyUUID, "Name": "Name", "": ""} {
		scope := Scope{Values: fixedValues{{Source: FromCreated}: created}}
		assert.Equal(t, want, string(mustTemplate(t, "{created}").AppendPlain(nil, scope)))
	}
}

func TestTypedTagsMeetRenderedOnes(t *testing.T) {
	t.Parallel()
	for typed, value := range map[string]string{"my tag:7": "7", "my%20tag:é b": "é b", "my tag:50%": "50%", "my tag:a%3ab": "a:b"} {
		rendered := mustTemplate(t, "my tag:{query.a}").AppendPlain(nil, Scope{Values: fixedValues{{FromQuery, "a"}: value}})
		assert.Equal(t, string(rendered), NormalizeTag(typed))
	}
}

func TestBadTemplates(t *testing.T) {
	t.Parallel()
	assertRefused(t, parseTemplate, "{", "}", "{}", "{a", "{a}}", "{{a}}", "{ a }", "{id:int}", "{headers.A}", "{header.}", "{header.a b}")
}

func TestRenderingAllocatesNothing(t *testing.T) {
	scope, buffer := sampleScope(t), make([]byte, 0, 1024)
	template := mustTemplate(t, "{client_ip}:{id}:{name}:{long}:{header.X-Api-Key}:{created}")
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		template.AppendKey(buffer, scope)
		template.AppendPlain(buffer, scope)
	}))
}

// renderBoth returns the key and the plain text for a client, method and host.
func renderBoth(template *Template, values [3]string) [2]string {
	scope := Scope{Values: fixedValues{{Source: FromClientIP}: values[0], {Source: FromMethod}: values[1], {Source: FromHost}: values[2]}}
	return [2]string{"key " + string(template.AppendKey(nil, scope)), "plain " + string(template.AppendPlain(nil, scope))}
}

func TestDifferentValuesNeverShareAText(t *testing.T) {
	t.Parallel()
	values := []string{"", "a", "aa", ":", "a:", "|", "-", "a-", " ", "%20", "%3A", hashName, longValue, hashOf(longValue)[len("sha256:"):]}
	for _, separator := range []string{"", ":", "-", "|", "a", "3", " ", "%", "::"} {
		template := mustTemplate(t, strings.Join([]string{"{client_ip}", "{method}", "{host}"}, separator))
		seen := map[string][3]string{}
		for i := range len(values) * len(values) * len(values) {
			n := len(values)
			set := [3]string{values[i%n], values[i/n%n], values[i/n/n]}
			for _, text := range renderBoth(template, set) {
				if other, taken := seen[text]; taken {
					t.Fatalf("%s gives %q for both %q and %q", template, text, other, set)
				}
				seen[text] = set
			}
		}
	}
}

// FuzzTemplate moves the boundary between two values, which must change the text.
func FuzzTemplate(f *testing.F) {
	f.Add(":", "a", "b", "c")
	f.Add("", "", "|", "")
	f.Add("%41 é", longValue, "%", hashName)
	f.Add("}{", "", "", "")
	f.Fuzz(func(t *testing.T, literal, a, b, c string) {
		template, err := parseTemplate("{method}" + literal + "{host}")
		if err != nil || len(template.slots) != 2 || b+literal == "" {
			return
		}
		left, right := renderBoth(template, [3]string{"", a + literal + b, c}), renderBoth(template, [3]string{"", a, b + literal + c})
		for i := range left {
			require.NotEqual(t, left[i], right[i])
			require.Regexp(t, `^(key|plain) [!-~]*$`, left[i])
		}
	})
}
