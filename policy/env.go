package policy

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	envReference = regexp.MustCompile(`\$\$\{|\$\{[^}]*\}?`)
	envSyntax    = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-([^{}]*))?\}$`)

	errEnvSyntax = errors.New("write a variable as ${NAME} or ${NAME:-default}, with no braces in the default, or $${ for a literal ${")
)

// expand replaces ${NAME} and ${NAME:-default} in text. What a variable holds
// is never expanded again.
func expand(text string, lookupEnv func(string) (string, bool)) (expanded string, errs []error) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	expanded = envReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$${" {
			return "${"
		}
		parts := envSyntax.FindStringSubmatch(reference)
		if parts == nil {
			errs = append(errs, errEnvSyntax)
			return ""
		}
		name, hasDefault, fallback := parts[1], parts[2] != "", parts[3]
		if value, _ := lookupEnv(name); value != "" {
			return value
		}
		if !hasDefault {
			errs = append(errs, fmt.Errorf("the environment variable %s is unset or empty; set it, or write ${%[1]s:-default}", name))
		}
		return fallback
	})
	return expanded, errs
}
