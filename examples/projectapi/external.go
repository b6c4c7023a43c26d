package projectapi

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strconv"
)

// systemID is the id of the one SDLC system.
const systemID = 1

type system struct {
	ID      int    `json:"id"`
	BaseURL string `json:"baseUrl"`
}

func (s *Server) getSystem(w http.ResponseWriter, r *http.Request) {
	if id, err := strconv.Atoi(r.PathValue("id")); err != nil || id != systemID {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	writeJSON(w, http.StatusOK, system{ID: systemID, BaseURL: s.sdlcURL})
}

func (s *Server) lookUp(w http.ResponseWriter, r *http.Request, project Project) {
	switch details, status := s.askSDLC(r.Context(), project.ExternalID, http.Header{}); status {
	case http.StatusOK:
		writeJSON(w, status, details)
	case http.StatusServiceUnavailable:
		writeBusy(w)
	default:
		w.WriteHeader(status)
	}
}

// askSDLC fetches a project's details. The status is the one for the API's own caller: 200, 404,
// 503 when the SDLC system is busy, and 502 for any other failure.
func (s *Server) askSDLC(ctx context.Context, externalID string, header http.Header) (details Details, status int) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.sdlcURL+sdlcPath+url.PathEscape(externalID), nil)
	if err != nil {
		return details, http.StatusBadGateway
	}
	request.Header = header
	answer, err := s.client.Do(request)
	if err != nil {
		return details, http.StatusBadGateway
	}
	defer func() { _ = answer.Body.Close() }()
	switch answer.StatusCode {
	case http.StatusOK:
		if json.NewDecoder(answer.Body).Decode(&details) == nil {
			return details, http.StatusOK
		}
	case http.StatusNotFound:
		return details, http.StatusNotFound
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		return details, http.StatusServiceUnavailable
	}
	return details, http.StatusBadGateway
}
