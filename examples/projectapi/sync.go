package projectapi

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"
)

// errLockLost says that a sync outlasted its lease, so the lock was no longer its to free.
var errLockLost = errors.New("the token no longer owns the lock")

// Sync is a background job that copies a project's details from the SDLC system.
type Sync struct {
	// Token is the request's Sluice-Lock-Token. It is empty when Sluice took no lock.
	Token string

	server  *Server
	project Project
	timer   *time.Timer
}

// Syncs returns the syncs under way, oldest first.
func (s *Server) Syncs() []*Sync {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.syncs)
}

func (s *Server) startSync(w http.ResponseWriter, r *http.Request, project Project) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.syncs) == s.config.QueueSize {
		writeBusy(w)
		return
	}
	log := s.config.Logger.With("project", project.ID)
	job := &Sync{Token: r.Header.Get("Sluice-Lock-Token"), server: s, project: project}
	job.timer = time.AfterFunc(s.config.SyncTime, func() {
		if err := job.Finish(context.Background()); err != nil {
			log.Warn("sync ended without freeing its lock", "error", err)
			return
		}
		log.Info("sync ended")
	})
	s.syncs = append(s.syncs, job)
	log.Info("sync started", "takes", s.config.SyncTime)
	w.WriteHeader(http.StatusAccepted)
}

// Finish does the sync's work now and then frees its lock, whether or not the work succeeded.
func (job *Sync) Finish(ctx context.Context) error {
	job.leaveQueue()
	s := job.server
	fresh := http.Header{"Cache-Control": {"no-cache"}} // a cache on the way must not answer a sync
	if details, status := s.askSDLC(ctx, job.project.ExternalID, fresh); status == http.StatusOK {
		s.update(job.project.ID, Project{Name: details.Name, Description: details.Description}, "")
	}
	return job.freeLock(ctx)
}

// Abandon drops the sync as a crash would: the work is not done, and Sluice is not told.
func (job *Sync) Abandon() { job.leaveQueue() }

func (job *Sync) leaveQueue() {
	s := job.server
	s.mu.Lock()
	defer s.mu.Unlock()
	job.timer.Stop()
	s.syncs = slices.DeleteFunc(s.syncs, func(other *Sync) bool { return other == job })
}

// freeLock is all that an API adds to end a lock before its lease does.
func (job *Sync) freeLock(ctx context.Context) error {
	if job.Token == "" {
		return nil
	}
	target := job.server.config.AdminURL + "/locks/" + url.PathEscape(job.Token)
	request, err := http.NewRequestWithContext(ctx, http.MethodDelete, target, nil)
	if err != nil {
		return fmt.Errorf("bad admin URL: %w", errors.Unwrap(err))
	}
	answer, err := job.server.client.Do(request)
	if err != nil {
		// The outer error quotes the URL, and the token must stay out of logs.
		return fmt.Errorf("call the admin listener: %w", errors.Unwrap(err))
	}
	_ = answer.Body.Close()
	switch answer.StatusCode {
	case http.StatusNoContent:
		return nil
	case http.StatusNotFound:
		return errLockLost
	default:
		return fmt.Errorf("the admin listener answered %s", answer.Status)
	}
}
