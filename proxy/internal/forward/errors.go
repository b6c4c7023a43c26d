package forward

import (
	"errors"
	"net/http"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
	"github.com/sluice-proxy/sluice/proxy/internal/socket"
)

var (
	errUnreachable    = message.NewProblem(http.StatusBadGateway, "Sluice could not connect to the upstream.")
	errConnectTimeout = message.NewProblem(http.StatusGatewayTimeout, "The upstream did not accept a connection in time.")
	errNoAnswer       = message.NewProblem(http.StatusBadGateway, "The upstream closed the connection, or its answer was not valid HTTP.")
	errAnswerTimeout  = message.NewProblem(http.StatusGatewayTimeout, "The upstream did not answer in time.")
	errTooManyConns   = message.NewProblem(http.StatusServiceUnavailable, "Sluice has too many connections open to the upstream.")

	errStale        = errors.New("the upstream had closed the idle connection")
	errWrongUpgrade = errors.New("the upstream switched to a protocol that was not asked for")
	errEndless1xx   = errors.New("the upstream sent too many interim answers")
	errBadStatus    = errors.New("the upstream's status line is not valid")
)

// Failure is why a request got no whole answer.
type Failure struct {
	// Problem is the answer for the client, and says which side failed.
	Problem *message.Problem
	// Cause is for the log.
	Cause error
	// Sent is whether the upstream may have acted on the request.
	Sent bool
}

// ByUpstream reports whether the upstream's side failed, not the client's.
func (f *Failure) ByUpstream() bool { return f.Problem.Status >= http.StatusInternalServerError }

func connectFailure(cause error) *Failure {
	return &Failure{Problem: problemFor(cause, errConnectTimeout, errUnreachable), Cause: cause}
}

// AnswerFailure describes an error that came after the request was sent.
func AnswerFailure(cause error) *Failure {
	return &Failure{Problem: problemFor(cause, errAnswerTimeout, errNoAnswer), Cause: cause, Sent: true}
}

func problemFor(cause error, onTimeout, otherwise *message.Problem) *message.Problem {
	var known *message.Problem
	switch {
	case errors.As(cause, &known):
		return known
	case socket.IsTimeout(cause):
		return onTimeout
	default:
		return otherwise
	}
}

// Kind names an upstream's failure for metrics.
func (f *Failure) Kind() string {
	switch {
	case !f.Sent:
		return "connect"
	case f.Problem == errAnswerTimeout:
		return "timeout"
	default:
		return "broken"
	}
}
