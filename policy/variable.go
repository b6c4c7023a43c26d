package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Source is the part of a request or answer that a variable reads.
type Source uint8

// The sources of variables.
const (
	FromClientIP Source = iota + 1 // {client_ip}
	FromParam                      // {name}, a path parameter
	FromHeader                     // {header.Name}
	FromQuery                      // {query.name}
	FromCookie                     // {cookie.name}
	FromMethod                     // {method}
	FromHost                       // {host}
	FromCreated                    // {created}, the last segment of the answer's Location
)

// isSecret reports whether values from s may be credentials.
func (s Source) isSecret() bool { return s == FromHeader || s == FromQuery || s == FromCookie }

// Variable is one {...} of a template.
type Variable struct {
	Source Source
	Name   string // of a parameter, header (in lower case), query parameter or cookie
}

// Values supplies the variables of one request, other than path parameters.
type Values interface {
	// AppendValue appends the value of v, unescaped, or nothing if it is missing.
	AppendValue(dst []byte, v Variable) []byte
}

// Scope is all that a template reads. Pattern must belong to the template's
// route and match Path.
type Scope struct {
	Pattern *Pattern
	Path    *Path
	Values  Values
}

var (
	plainSources = map[string]Source{"client_ip": FromClientIP, "method": FromMethod, "host": FromHost, "created": FromCreated}
	namedSources = map[string]Source{"header": FromHeader, "query": FromQuery, "cookie": FromCookie}

	tokenSyntax = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$") // RFC 9110, section 5.6.2
)

// parseVariable reads the text between a template's braces.
func parseVariable(text string) (Variable, error) {
	if source, ok := plainSources[text]; ok {
		return Variable{Source: source}, nil
	}
	prefix, name, dotted := strings.Cut(text, ".")
	if !dotted {
		parts := parameterSyntax.FindStringSubmatch("{" + text + "}")
		if parts == nil {
			return Variable{}, errors.New("write a variable such as {client_ip}, {id} or {header.X-Api-Key}, with no spaces")
		}
		if parts[2] != "" {
			return Variable{}, fmt.Errorf("write {%s}; a parameter's type belongs in match", parts[1])
		}
		return Variable{FromParam, text}, nil
	}
	source, ok := namedSources[prefix]
	switch {
	case !ok:
		return Variable{}, fmt.Errorf("unknown word before the dot; %s", suggest(prefix, []string{"header", "query", "cookie"}))
	case name == "", name != strings.TrimSpace(name), source != FromQuery && !tokenSyntax.MatchString(name):
		return Variable{}, fmt.Errorf("the text after the dot is not a %s name", prefix)
	case source == FromHeader:
		name = strings.ToLower(name)
	}
	return Variable{source, name}, nil
}
