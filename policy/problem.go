package policy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v4"
)

// Problem is one mistake in a policy file.
type Problem struct {
	File         string
	Line, Column int // counted from 1
	Cause        string
}

// String returns the problem as "file:line:column: cause".
func (p Problem) String() string {
	return fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Cause)
}

// Problems is everything wrong with a policy file, in the file's order.
type Problems []Problem

// Error returns one line for each problem.
func (ps Problems) Error() string {
	lines := make([]string, len(ps))
	for i, p := range ps {
		lines[i] = p.String()
	}
	return strings.Join(lines, "\n")
}

type position struct{ line, column int }

var startOfFile = position{1, 1}

func positionOf(n *yaml.Node) position { return position{n.Line, n.Column} }

// place lets a type that embeds a position remember where it was written.
func (p *position) place(at position) { *p = at }

// maxQuoted bounds how much of the user's text a message repeats.
const maxQuoted = 80

// quote shows the user's text in a message, unless it could be a URL with a
// password, which a slip of indentation can put under any key.
func quote(text string) string {
	switch {
	case strings.Contains(text, "@"), strings.Contains(text, "://"):
		return "(text withheld)"
	case len(text) > maxQuoted:
		return strconv.Quote(text[:maxQuoted]) + "..."
	}
	return strconv.Quote(text)
}

// closest returns the choice that word is most likely a slip for, if any.
func closest(word string, choices []string) (best string) {
	if len(word) > maxQuoted {
		return ""
	}
	word = strings.ToLower(word)
	least := max(2, len(word)/3) + 1
	for _, choice := range choices {
		if distance := levenshtein.ComputeDistance(word, strings.ToLower(choice)); distance < min(least, len(choice)) {
			best, least = choice, distance
		}
	}
	return best
}

// suggest ends a message about a word that is not among the choices.
func suggest(word string, choices []string) string {
	if best := closest(word, choices); best != "" {
		return "did you mean " + best + "?"
	}
	return "use one of " + strings.Join(choices, ", ")
}
