package projectapi

import (
	"net/http"
	"sync"
)

const sdlcPath = "/rest/api/2/project/"

// Details is what the SDLC system knows of a project.
type Details struct {
	Key         string `json:"key"`
	Name        string `json:"name"`
	Description string `json:"description"`
}

// SDLC is a stand-in for an outside issue tracker: the system whose calls are worth saving.
type SDLC struct {
	http *http.Server

	mu       sync.Mutex
	projects map[string]Details
	failure  int
	calls    int
}

// Put adds or replaces the project whose external id is details.Key.
func (s *SDLC) Put(details Details) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.projects[details.Key] = details
}

// FailWith makes every answer that status. Zero ends the failure.
func (s *SDLC) FailWith(status int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = status
}

// Calls returns how many times a project has been asked for.
func (s *SDLC) Calls() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls
}

// Close stops the system, so that it cannot be reached.
func (s *SDLC) Close() error { return s.http.Close() }

func (s *SDLC) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+sdlcPath+"{key}", s.get)
	return mux
}

func (s *SDLC) get(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls++
	switch details, known := s.projects[r.PathValue("key")]; {
	case s.failure != 0:
		w.WriteHeader(s.failure)
	case !known:
		w.WriteHeader(http.StatusNotFound)
	default:
		writeJSON(w, http.StatusOK, details)
	}
}
