package projectapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

const (
	maxProjects = 10_000
	maxBody     = 16 << 10
)

// Project is the API's own record of a project that lives in an SDLC system.
type Project struct {
	ID          int    `json:"id"`
	SystemID    int    `json:"sdlcSystemId"`
	ExternalID  string `json:"externalId"`
	Name        string `json:"name"`
	Description string `json:"description"`

	version int
}

func (p Project) etag() string { return fmt.Sprintf(`"%d"`, p.version) }

// withProject finds the project that the path names, or answers 404. Like many frameworks, it
// reads 007 and +7 as 7.
func (s *Server) withProject(handle func(http.ResponseWriter, *http.Request, Project)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		id, err := strconv.Atoi(r.PathValue("id"))
		project, found := s.project(id)
		if err != nil || !found {
			w.WriteHeader(http.StatusNotFound)
			return
		}
		handle(w, r, project)
	}
}

func (s *Server) project(id int) (Project, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if id < 1 || id > len(s.projects) {
		return Project{}, false
	}
	return s.projects[id-1], true
}

func get(w http.ResponseWriter, r *http.Request, project Project) {
	w.Header().Set("ETag", project.etag())
	if r.Header.Get("If-None-Match") == project.etag() {
		w.WriteHeader(http.StatusNotModified)
		return
	}
	writeJSON(w, http.StatusOK, project)
}

func (s *Server) create(w http.ResponseWriter, r *http.Request) {
	project, err := readProject(w, r)
	if err != nil || project.ExternalID == "" {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case slices.ContainsFunc(s.projects, func(p Project) bool { return p.ExternalID == project.ExternalID }):
		w.WriteHeader(http.StatusConflict)
	case len(s.projects) == maxProjects:
		w.WriteHeader(http.StatusInsufficientStorage)
	default:
		project.ID, project.SystemID = len(s.projects)+1, systemID
		s.projects = append(s.projects, project)
		w.Header().Set("Location", fmt.Sprintf("/api/v2/projects/%d", project.ID))
		writeJSON(w, http.StatusCreated, project)
	}
}

func (s *Server) patch(w http.ResponseWriter, r *http.Request, project Project) {
	change, err := readProject(w, r)
	if err != nil {
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	project, updated := s.update(project.ID, change, r.Header.Get("If-Match"))
	if !updated {
		w.WriteHeader(http.StatusPreconditionFailed)
		return
	}
	w.Header().Set("ETag", project.etag())
	writeJSON(w, http.StatusOK, project)
}

// update applies the fields that change sets, unless ifMatch names an older version.
func (s *Server) update(id int, change Project, ifMatch string) (Project, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	project := &s.projects[id-1]
	if ifMatch != "" && ifMatch != "*" && ifMatch != project.etag() {
		return Project{}, false
	}
	project.ExternalID = cmp.Or(change.ExternalID, project.ExternalID)
	project.Name = cmp.Or(change.Name, project.Name)
	project.Description = cmp.Or(change.Description, project.Description)
	project.version++
	return *project, true
}

func readProject(w http.ResponseWriter, r *http.Request) (project Project, err error) {
	err = json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&project)
	return project, err
}
