package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/sluice-proxy/sluice/internal/jwttest"
)

// feature is what a scenario adds to the plain forwarding load. Only Sluice runs one.
type feature struct {
	// Key and Cost are those of the limit, and Server and Route are further lines of YAML.
	Key, Cost, Server, Route string
	// rest returns a user's further header lines, the blank line and any body. With a body the request is a POST.
	rest func(user int) string
	// newKeys is whether rest has serialMark in it, so that no request repeats.
	newKeys bool
	// replays is whether no request reaches the upstream after the warm-up.
	replays bool
	// warmUp is set if the usual one is too short.
	warmUp time.Duration
	// prepare runs before Sluice starts, and started after.
	prepare func(*trial) error
	started func(context.Context, *trial) error
}

const users = 10_000

// userScenarios forward for 10,000 users, each way of naming or charging them beside the plain load.
func userScenarios() (all []scenario) {
	add := func(name string, f feature) {
		s := coreScenarios[0]
		s.name, s.beside, s.Feature = name, "users", &f
		all = append(all, s)
	}
	add("plain", feature{})
	// A load with a Key comes from one address. If its users were not told apart, the limit would refuse it.
	add("jwt", feature{
		warmUp: 3 * time.Second, // to verify each token once
		Key:    "{jwt.sub|client_ip}",
		Server: fmt.Sprintf("jwt: {key_file: signer.pem, issuer: %q, audience: %q}", jwttest.Issuer, jwttest.Audience),
		rest:   func(user int) string { return "Authorization: Bearer " + tokens()[user] + "\r\n\r\n" },
		prepare: func(t *trial) error {
			return os.WriteFile(filepath.Join(t.Dir, "signer.pem"), signer().PEM(), 0o600)
		},
	})
	add("post", feature{rest: chatRequest})
	add("post-json", feature{Key: "{json.user|client_ip}", rest: chatRequest})
	add("cost", feature{Cost: "{header.X-Cost}", rest: func(user int) string { return fmt.Sprintf("X-Cost: %d\r\n\r\n", 1+user%3) }})
	const records = `idempotency: {scope: "{header.X-Forwarded-For}"}`
	withKey := func(suffix string) func(int) string {
		return func(user int) string {
			return fmt.Sprintf("Content-Length: 2\r\nIdempotency-Key: key-%d%s\r\n\r\n{}", user, suffix)
		}
	}
	add("unrecorded", feature{rest: withKey("-" + serialMark), newKeys: true}) // the same requests, on a route without idempotency
	add("first", feature{Route: records, rest: withKey("-" + serialMark), newKeys: true})
	add("replay", feature{Route: records, rest: withKey(""), replays: true, warmUp: 2 * time.Second})
	add("rules", feature{Server: "deny: [" + strings.Join(networks(), ", ") + "]", Route: `request_headers: {set: {X-Client: "{client_ip}"}, remove: [Cookie]}
        answer_headers: {set: {Strict-Transport-Security: max-age=31536000}, remove: [Server]}`})
	add("overrides", feature{started: overrideEveryUser})
	return all
}

var (
	signer = sync.OnceValue(func() jwttest.Key { return jwttest.NewKey("RS256", "") })
	tokens = sync.OnceValue(func() (all []string) {
		for user := range users {
			all = append(all, signer().Mint(jwttest.Standard(fmt.Sprint("user-", user), time.Now().Add(24*time.Hour))))
		}
		return all
	})
)

// networks returns 10,000 that lie among the load's clients, and have none of them.
func networks() (all []string) {
	for i := range users {
		all = append(all, fmt.Sprintf("11.%d.%d.128/25", 1+i>>8, i&255))
	}
	return all
}

// chatRequest has 2 KB of JSON, with the user's name at its end.
func chatRequest(user int) string {
	message := `{"role": "user", "content": "` + strings.Repeat("What is a sluice for? ", 10) + `"}`
	body := fmt.Sprintf(`{"model": "m", "messages": [%s], "user": "user-%d"}`, strings.Repeat(message+", ", 7)+message, user)
	return fmt.Sprintf("Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
}

func overrideEveryUser(ctx context.Context, t *trial) error {
	// The admin address opens a moment after the proxy's.
	if err := await(ctx, "the admin address", func() bool { return isListening(t.Admin) }); err != nil {
		return err
	}
	for user := range users {
		url := fmt.Sprintf("http://%s/override?limit=client&key=%s&rate=200&for=1h", t.Admin, addressOf(user))
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
		if err != nil {
			return err
		}
		answer, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		if answer.Body.Close(); answer.StatusCode >= http.StatusMultipleChoices {
			return fmt.Errorf("override %d got %s", user, answer.Status)
		}
	}
	return nil
}
