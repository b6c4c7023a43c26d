package policy

import (
	"errors"
	"strings"
	"time"
)

// Lock lets one request at a time through for each value of a key.
type Lock struct {
	Key       *Template
	Lease     time.Duration
	Wait      time.Duration
	Status    int64
	HoldOn    Statuses
	Poll      *Poll
	OnFailure OnFailure
}

func (l *Lock) fields() []field {
	return []field{
		required("key", "What is locked; one key on several routes is one lock.", &l.Key, templateKind),
		optional("lease", "How long the lock lasts when nobody renews or frees it.", &l.Lease, durationKind(100*time.Millisecond), "60s"),
		optional("wait", "How long a request may be held for the lock.", &l.Wait, waitKind, "0s"),
		optional("status", "The status of a refusal.", &l.Status, refusalKind, "409"),
		optional("hold_on", "The statuses that mean the work goes on, so the lock stays held.", &l.HoldOn, statusesKind, "[202]"),
		optional("poll", "A status URL that tells when the work has ended.", &l.Poll, pollKind, unset),
		optional("on_failure", "What to do while Redis is away; by default redis.on_failure.", &l.OnFailure, onFailureKind, unset),
	}
}

var lockKind = checked(section[Lock](), func(l *Lock) error {
	if l.Poll != nil && l.Poll.Every >= l.Lease {
		return errors.New("poll.every must be shorter than lease, or the lock ends between two polls")
	}
	return nil
})

// Poll says how to ask the upstream whether the work behind a lock goes on.
type Poll struct {
	URL         *Template // nil for the answer's Location
	Every       time.Duration
	WhileStatus Statuses
	Field       string
	WhileValue  []string
}

func (p *Poll) fields() []field {
	return []field{
		optional("url", "The path to ask, on the same upstream; by default the answer's Location.", &p.URL, templateKind, unset),
		optional("every", "The time between two polls.", &p.Every, durationKind(10*time.Millisecond), "1s"),
		optional("while_status", "The statuses that mean the work goes on; 202 unless field is set.", &p.WhileStatus, statusesKind, unset),
		optional("field", "The member of a JSON answer that has the work's state, such as job.state.", &p.Field, textKind, unset),
		optional("while_value", "The values of that member that mean the work goes on.", &p.WhileValue, nonEmpty(list(textKind)), unset),
	}
}

var pollKind = checked(section[Poll](), func(p *Poll) error {
	switch {
	case (p.Field == "") != (p.WhileValue == nil):
		return errors.New("field and while_value go together; set both or neither")
	case p.URL != nil && !strings.HasPrefix(p.URL.text, "/"):
		return errors.New("url is a path on the same upstream, and starts with /")
	case p.Field == "" && p.WhileStatus == nil:
		p.WhileStatus = Statuses{202}
	}
	return nil
})
