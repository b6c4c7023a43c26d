package policy

import (
	"errors"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// bareBraces finds {id} or ${NAME} before any quotation mark on a line.
var bareBraces = regexp.MustCompile(`^[^"'#]*(\{[\w.-]+(:(int|uuid))?\}|\$\{)`)

const quoteBraces = `YAML reads { as the start of a map, so put the value in quotes, as in "{id}"`

func (d *decoder) reportSyntax(err error) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.report(startOfFile, "not valid YAML: %v", err)
		return
	}
	at := position{max(syntax.Mark.Line, 1), max(syntax.Mark.Column, 1)}
	line := d.source.line(at.line)
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	pasted := d.source.findNoBreakSpace(at.line)
	switch tab := strings.IndexByte(indent, '\t'); {
	case tab >= 0:
		d.report(position{at.line, tab + 1}, "this line is indented with a tab; YAML needs spaces")
	case strings.HasPrefix(syntax.Message, "unknown anchor"): // The name may be a password that starts with *.
		d.report(at, "this alias has no anchor above it; define one with &, or put a value that starts with * in quotes")
	case strings.HasPrefix(line, "```"):
		d.report(at, "this line is a Markdown code fence; remove it")
	case pasted.line > 0:
		d.report(at, "not valid YAML: %s; line %d has a no-break space in column %d, where YAML needs a plain one", syntax.Message, pasted.line, pasted.column)
	case bareBraces.MatchString(line):
		d.report(at, "not valid YAML: %s; %s", syntax.Message, quoteBraces)
	case syntax.ContextMark.Line > 0 && syntax.ContextMark.Line != at.line:
		d.report(at, "not valid YAML: %s, %s that starts on line %d", syntax.Message, syntax.ContextMsg, syntax.ContextMark.Line)
	default:
		d.report(at, "not valid YAML: %s", syntax.Message)
	}
}

// findNoBreakSpace returns the first one outside a comment, or no position. Text
// pasted from a web page has them, and the parser stumbles only on a later line.
func (s *source) findNoBreakSpace(lastLine int) position {
	for number := 1; number <= lastLine; number++ {
		if before, _, found := strings.Cut(s.line(number), "\u00a0"); found && !strings.Contains(before, "#") {
			return position{number, utf8.RuneCountInString(before) + 1}
		}
	}
	return position{}
}
