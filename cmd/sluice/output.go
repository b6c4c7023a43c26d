package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

// output is the choice between text for people and JSON.
type output struct {
	JSON bool
}

func (o *output) addOutputFlag(flags *pflag.FlagSet) {
	flags.BoolVar(&o.JSON, "json", false, "print JSON")
}

// show prints value as JSON, or has describe write it in columns.
func show[T any](o output, value T, describe func(columns io.Writer)) error {
	if o.JSON {
		text, err := json.MarshalIndent(value, "", "  ")
		if err == nil {
			_, err = fmt.Println(unprintable.ReplaceAllStringFunc(string(text), escapeInJSON))
		}
		return err
	}
	columns := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	describe(columns)
	return columns.Flush()
}

// unprintable finds what JSON allows in a string, and a terminal may act on: further controls, and marks such as those that turn text around.
var unprintable = regexp.MustCompile(`[\x7f-\x9f\p{Cf}]`)

func escapeInJSON(text string) (escaped string) {
	for _, unit := range utf16.Encode([]rune(text)) {
		escaped += fmt.Sprintf(`\u%04x`, unit)
	}
	return escaped
}

// confirm reports that something has been done.
func (o output) confirm(done string) error {
	return show(o, map[string]bool{"ok": true}, func(w io.Writer) { fmt.Fprintln(w, done) })
}

// printable quotes text that is empty or has control characters. Clients choose keys, so a key could hold a
// terminal escape sequence.
func printable(text string) string {
	if text == "" || strings.ContainsFunc(text, func(c rune) bool { return !unicode.IsPrint(c) || c == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}
