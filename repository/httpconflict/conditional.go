package httpconflict

import (
	"context"
	"errors"
	"net/http"

	"github.com/lockstep/lockstep/domain"
)

// Config tunes conditional requests. Nil, like the zero value, is the strictest.
type Config struct {
	// Optional lets a write go ahead without If-Match, as if it were *.
	Optional bool
	// AcceptProxyTags takes W/"3" and "3-gzip" (or -br, -zstd, -deflate) for "3".
	// Proxies that compress responses rewrite tags so. The guard is as strong as
	// before, since the rest of the tag is still compared.
	AcceptProxyTags bool
}

// Versioned is satisfied by a pointer to an aggregate, even one whose field Version hides
// that method of its Root.
type Versioned[T any] = domain.Aggregate[T]

// Repository is what [Update] and [Delete] need of a *repository.WriteRepository[T],
// so that one may be wrapped.
type Repository[T any] interface {
	FindByID(ctx context.Context, id domain.ID[T]) (*T, error)
	Update(ctx context.Context, id domain.ID[T], decide func(*T) error) (*T, error)
	UpdateAt(ctx context.Context, id domain.ID[T], version int64, decide func(*T) error) (*T, error)
	DeleteAt(ctx context.Context, id domain.ID[T], version int64, decide func(*T) error) error
}

// NotModified is for a GET or HEAD of an aggregate. It sets the ETag,
// and reports whether it has also answered the request: with 304 if If-None-Match
// has that tag, or with a problem if If-Match fails or a header is unreadable.
func NotModified[T any, P domain.Aggregate[T]](w http.ResponseWriter, r *http.Request, a P, cfg *Config) bool {
	current := tagOf[T](a)
	w.Header().Set("ETag", current.String())
	c, err := parseConditions(r, cfg)
	if err == nil {
		err = c.checkMatch(current)
	}
	if err != nil {
		return Write(w, err)
	}
	if !c.excludes(current) {
		return false
	}
	w.WriteHeader(http.StatusNotModified)
	return true
}

// Update loads an aggregate, lets decide change it and saves it, provided that the
// request's preconditions hold for the very version that it replaces. It runs in
// the request's context. Send [ETag] of the result with the response.
//
// With one tag in If-Match, decide runs at most once. With a list or *, a lost race
// is retried as by the repository's Update, and the header is checked each time.
func Update[T any, P Versioned[T]](r *http.Request, repo Repository[T], id domain.ID[T], cfg *Config, decide func(*T) error) (*T, error) {
	if decide == nil {
		return nil, errors.New("the decide function is nil")
	}
	w, err := newWrite[T, P](r, cfg, decide)
	if err != nil {
		return nil, err
	}
	if version, ok := w.onlyVersion(); ok {
		a, err := repo.UpdateAt(r.Context(), id, version, w.checkAndDecide)
		return a, w.explain(err)
	}
	return repo.Update(r.Context(), id, w.checkAndDecide)
}

// Delete deletes an aggregate under the same conditions as [Update]. If decide is
// not nil, it may refuse or record events first. It never retries, so a lost race
// is 412 with tags in If-Match, and 409 with *.
func Delete[T any, P Versioned[T]](r *http.Request, repo Repository[T], id domain.ID[T], cfg *Config, decide func(*T) error) error {
	w, err := newWrite[T, P](r, cfg, decide)
	if err != nil {
		return err
	}
	if version, ok := w.onlyVersion(); ok {
		return w.explain(repo.DeleteAt(r.Context(), id, version, w.checkAndDecide))
	}
	a, err := repo.FindByID(r.Context(), id)
	if err != nil {
		return err
	}
	return w.explain(repo.DeleteAt(r.Context(), id, tagOf(a).version, w.checkAndDecide))
}

type conditions struct {
	Config
	match, noneMatch tagList
}

func parseConditions(r *http.Request, cfg *Config) (c conditions, err error) {
	if cfg != nil {
		c.Config = *cfg
	}
	if c.match, err = parseTags(r.Header, "If-Match"); err == nil {
		c.noneMatch, err = parseTags(r.Header, "If-None-Match")
	}
	return c, err
}

const staleMessage = "The resource was modified since it was read. Fetch it again, and send its new ETag in If-Match."

func (c conditions) checkMatch(current tag) error {
	switch {
	case !c.match.present || c.match.matches(current, c.AcceptProxyTags, c.AcceptProxyTags):
		return nil
	case c.match.matches(current, true, true):
		return failed("If-Match has a weak or suffixed tag, as a compressing proxy makes of an ETag. "+
			"Send "+current.String()+", or have the server set AcceptProxyTags.", nil)
	}
	return failed(staleMessage, nil)
}

// excludes reports whether If-None-Match, whose comparison is weak, has the tag.
func (c conditions) excludes(current tag) bool {
	return c.noneMatch.matches(current, true, c.AcceptProxyTags)
}

// onlyVersion returns the version at which If-Match holds, if there is just one.
func (c conditions) onlyVersion() (int64, bool) {
	if len(c.match.tags) != 1 {
		return 0, false
	}
	only := c.match.tags[0]
	return only.version, c.checkMatch(only) == nil
}

func failed(message string, cause error) error {
	return &Error{Status: http.StatusPreconditionFailed, Message: message, Err: cause}
}

// A write is one conditional update or delete.
type write[T any, P Versioned[T]] struct {
	conditions
	decide  func(*T) error
	refusal error // what decide returned
}

func newWrite[T any, P Versioned[T]](r *http.Request, cfg *Config, decide func(*T) error) (*write[T, P], error) {
	c, err := parseConditions(r, cfg)
	if err == nil && !c.match.present && !c.Optional {
		err = &Error{
			Status:  http.StatusPreconditionRequired,
			Message: "This request must be conditional. Fetch the resource, and send its ETag in If-Match.",
		}
	}
	return &write[T, P]{conditions: c, decide: decide}, err
}

func (w *write[T, P]) checkAndDecide(a *T) error {
	current := tagOf(a)
	if err := w.checkMatch(current); err != nil {
		return err
	}
	if w.excludes(current) {
		return failed("The resource exists at a version that If-None-Match rules out.", nil)
	}
	if w.decide != nil {
		w.refusal = w.decide(a)
	}
	return w.refusal
}

// explain makes a 412 of the guard's conflict, if the client named a version. One
// that decide returned is about something other than the header, and stays a 409.
func (w *write[T, P]) explain(err error) error {
	if _, stale := errors.AsType[*domain.OptimisticLockError](err); stale && w.refusal == nil && len(w.match.tags) > 0 {
		return failed(staleMessage, err)
	}
	return err
}
