package admin

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-proxy/sluice/proxy/internal/message"
)

// Purge says which cache entries to drop.
type Purge struct {
	Tags, Paths []string
	All         bool
}

var errNothingToPurge = message.NewProblem(http.StatusBadRequest, "Say what to purge: tag=NAME, path=/PATH or all=true.")

func (s *Server) purge(w http.ResponseWriter, r *http.Request) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	what := Purge{Tags: query["tag"], Paths: query["path"], All: query.Get("all") == "true"}
	if err != nil || len(what.Tags)+len(what.Paths) == 0 && !what.All || slices.Contains(what.Tags, "") {
		errNothingToPurge.ServeHTTP(w, r)
		return
	}
	done(w, r, s.controls.Purge(what))
}
