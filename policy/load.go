package policy

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

const maxFileSize = 4 << 20

// Load reads the policy file at path, with variables from the process's
// environment. Its error is always [Problems].
func Load(path string) (*Policy, error) {
	data, err := readFile(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		return nil, Problems{{path, 1, 1, "cannot read the file: " + err.Error()}}
	}
	return Parse(path, data, os.LookupEnv)
}

// readFile stops as soon as the file is known to be too large.
func readFile(path string) ([]byte, error) {
	file, err := os.Open(path) //nolint:gosec // The operator names the file.
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxFileSize+1))
}

// Parse reads a policy from data. Its error is always [Problems], which call
// the file name. A nil lookupEnv is an empty environment.
func Parse(name string, data []byte, lookupEnv func(string) (string, bool)) (*Policy, error) {
	d := newDecoder(name, lookupEnv)
	policy := new(Policy)
	if root := d.document(data); root != nil {
		entries, ok := d.entries(root, "the policy", "servers: ...")
		if ok {
			d.fill(policy.fields(), slices.DeleteFunc(entries, holdsAnchors), positionOf(root), "the policy")
			d.compile(policy)
		}
	}
	if len(d.problems) > 0 {
		return nil, d.sortedProblems()
	}
	return policy, nil
}

func holdsAnchors(e entry) bool { return strings.HasPrefix(e.key.Value, "x-") }

// document returns the root of the file's only document, or nil after a problem.
func (d *decoder) document(data []byte) *yaml.Node {
	if len(data) > maxFileSize {
		d.report(startOfFile, "the file is larger than 4 MiB")
		return nil
	}
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithUniqueKeys(false))
	var root *yaml.Node
	for err == nil {
		var document yaml.Node
		if err = loader.Load(&document); err != nil || len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			d.report(positionOf(&document), "a second YAML document starts here; a policy is one document, so remove the ---")
			return nil
		}
		root = document.Content[0]
	}
	if !errors.Is(err, io.EOF) {
		d.reportSyntax(data, err)
		return nil
	}
	if root == nil {
		d.report(startOfFile, "the file is empty; a policy needs at least servers")
	}
	return root
}

// bareBraces finds {id} or ${NAME} before any quotation mark on a line.
var bareBraces = regexp.MustCompile(`^[^"'#]*(\{[\w.-]+(:(int|uuid))?\}|\$\{)`)

const quoteBraces = `YAML reads { as the start of a map, so put the value in quotes, as in "{id}"`

func (d *decoder) reportSyntax(data []byte, err error) {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		d.report(startOfFile, "not valid YAML: %v", err)
		return
	}
	at := position{max(syntax.Mark.Line, 1), max(syntax.Mark.Column, 1)}
	line := lineOf(data, at.line)
	indent := line[:len(line)-len(bytes.TrimLeft(line, " \t"))]
	pasted := findNoBreakSpace(data)
	switch tab := bytes.IndexByte(indent, '\t'); {
	case tab >= 0:
		d.report(position{at.line, tab + 1}, "this line is indented with a tab; YAML needs spaces")
	case bytes.HasPrefix(line, []byte("```")):
		d.report(at, "this line is a Markdown code fence; remove it")
	case pasted.line > 0 && pasted.line <= at.line:
		d.report(at, "not valid YAML: %s; line %d has a no-break space in column %d, where YAML needs a plain one", syntax.Message, pasted.line, pasted.column)
	case bareBraces.Match(line):
		d.report(at, "not valid YAML: %s; %s", syntax.Message, quoteBraces)
	case syntax.ContextMark.Line > 0 && syntax.ContextMark.Line != at.line:
		d.report(at, "not valid YAML: %s, %s that starts on line %d", syntax.Message, syntax.ContextMsg, syntax.ContextMark.Line)
	default:
		d.report(at, "not valid YAML: %s", syntax.Message)
	}
}

// findNoBreakSpace returns the first one outside a comment, or no position. Text
// pasted from a web page has them, and the parser stumbles only on a later line.
func findNoBreakSpace(data []byte) position {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if before, _, found := bytes.Cut(line, []byte("\u00a0")); found && !bytes.Contains(before, []byte("#")) {
			return position{number, utf8.RuneCount(before) + 1}
		}
	}
	return position{}
}

func lineOf(data []byte, number int) []byte {
	for line := range bytes.Lines(data) {
		if number--; number == 0 {
			return line
		}
	}
	return nil
}
