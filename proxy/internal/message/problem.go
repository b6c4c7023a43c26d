package message

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"time"
)

// Problem is one of Sluice's own answers (RFC 9457), rendered ahead of time.
// It is an error too, so the code that meets a fault also chooses its answer.
type Problem struct {
	Status int
	detail string
	body   []byte
}

// NewProblem makes a problem. The detail reaches clients, so it must not name internals.
func NewProblem(status int, detail string) *Problem {
	type cause struct {
		Message string `json:"message"`
	}
	body, _ := json.Marshal(struct { // strings and an int always encode
		Type   string `json:"type"`
		Title  string `json:"title"`
		Status int    `json:"status"`
		Detail string `json:"detail"`
		// Stripe's library for Node takes any JSON without this member for a success, whatever the status.
		Error cause `json:"error"`
	}{"about:blank", http.StatusText(status), status, detail, cause{detail}})
	return &Problem{Status: status, detail: detail, body: append(body, '\n')}
}

func (p *Problem) Error() string { return p.detail }

// Fill makes answer this problem.
func (p *Problem) Fill(answer *Response) {
	answer.Reset(p.Status)
	answer.Fields.AddString("Content-Type", "application/problem+json")
	answer.Fields.AddString("Cache-Control", "no-store")
	answer.Body = BodyOf(p.body)
}

// ServeHTTP answers a net/http request with this problem.
func (p *Problem) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(p.Status)
	_, _ = w.Write(p.body)
}

// The ways in which a client can fail to send its body.
var (
	ErrBodyTooLarge = NewProblem(http.StatusRequestEntityTooLarge, "The request's body is larger than max_body allows.")
	ErrBodyBroken   = NewProblem(http.StatusBadRequest, "The request's body is cut short or malformed.")
	// ErrClientLeft is never sent. It has the status that nginx logs for such a request.
	ErrClientLeft = NewProblem(499, "The client left before its answer.")
	ErrSlowClient = NewProblem(http.StatusRequestTimeout, "The request did not arrive in time.")
)

type renderedDate struct {
	second int64
	text   []byte
}

var lastDate atomic.Pointer[renderedDate]

// Date returns now as the value of a Date field.
func Date(now time.Time) []byte {
	date := lastDate.Load()
	if date == nil || date.second != now.Unix() {
		date = &renderedDate{now.Unix(), now.UTC().AppendFormat(nil, http.TimeFormat)}
		lastDate.Store(date)
	}
	return date.text
}

// Seconds rounds a wait up to whole seconds, as Retry-After needs it.
func Seconds(wait time.Duration) int64 { return int64((wait + time.Second - 1) / time.Second) }
