package policy

import (
	"errors"
	"log/slog"
	"regexp"
)

var (
	textKind  = scalar("text", parseText)
	nameKind  = scalar("client", parseName)
	levelKind = enum(slog.LevelDebug, slog.LevelInfo, slog.LevelWarn, slog.LevelError)

	nameSyntax = regexp.MustCompile(`^[\w.-]{1,64}$`)
)

func parseText(text string) (string, error) {
	if text == "" {
		return "", errors.New("must not be empty")
	}
	return text, nil
}

// parseName admits only text that is safe in keys, headers and metric labels.
func parseName(text string) (string, error) {
	if !nameSyntax.MatchString(text) {
		return "", errors.New("a name is 1 to 64 letters, digits, _, . or -")
	}
	return text, nil
}
