package httpconflict

import (
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/rootstate"
)

// MaxHeaderBytes is the longest If-Match or If-None-Match that is read, with all
// its lines joined.
const MaxHeaderBytes = 4096

// ETag returns the strong entity tag of an aggregate as it was loaded or last saved,
// with the quotes. It holds the version and a digest of the stored state, so it also
// changes when other SQL changes the row, or the id is deleted and used again. An
// aggregate from domain.RestoreRoot has only the version.
func ETag[T any, P domain.Aggregate[T]](a P) string { return tagOf[T](a).String() }

// tagOf returns the tag of an aggregate.
func tagOf[T any](a *T) tag {
	root := reflect.ValueOf(a).Elem().FieldByIndex(rootstate.Field(reflect.TypeFor[T](), reflect.TypeFor[domain.Root[T]]()))
	state := rootstate.State(root.Interface().(domain.Root[T]))
	return tag{version: state.Version(), digest: state.Digest()}
}

const tagSyntax = `(?:W/)?"[^\x00-\x20"\x7f]*"`

var (
	oneTag = regexp.MustCompile(tagSyntax)
	// A list may have empty elements, but here it needs at least one tag.
	listOfTags = regexp.MustCompile(`^[ \t,]*` + tagSyntax + `(?:[ \t]*,[ \t,]*` + tagSyntax + `)*[ \t,]*$`)
	// ourTag matches what ETag returns, and what compressing proxies make of it.
	ourTag = regexp.MustCompile(`^(W/)?"(0|-?[1-9][0-9]*)(?:-([0-9a-f]{16}))?(--?(?:gzip|br|zstd|deflate))?"$`)
)

// A tag is an entity tag that names a version.
type tag struct {
	version        int64
	digest         string // if it is empty, the version alone decides
	weak, suffixed bool
}

func (t tag) String() string {
	return `"` + strings.TrimSuffix(strconv.FormatInt(t.version, 10)+"-"+t.digest, "-") + `"`
}

// A tagList is an If-Match or If-None-Match header.
type tagList struct {
	present, star bool
	tags          []tag // without those that name no version, and so match nothing
}

func parseTags(h http.Header, name string) (tagList, error) {
	lines := h.Values(name)
	value := strings.Trim(strings.Join(lines, ","), " \t")
	list := tagList{present: len(lines) > 0, star: value == "*"}
	switch {
	case !list.present || list.star:
		return list, nil
	case len(value) > MaxHeaderBytes:
		return tagList{}, &Error{
			Status:  http.StatusRequestHeaderFieldsTooLarge,
			Message: fmt.Sprintf("%s is longer than %d bytes.", name, MaxHeaderBytes),
		}
	case name == "If-None-Match" && strings.Trim(value, " \t,") == "": // it rules out nothing
		return tagList{}, nil
	case !listOfTags.MatchString(value):
		return tagList{}, &Error{
			Status:  http.StatusBadRequest,
			Message: name + ` cannot be read. Send the ETag with its double quotes, as in "3", or several with commas between, or * alone.`,
		}
	}
	for _, text := range oneTag.FindAllString(value, -1) {
		if m := ourTag.FindStringSubmatch(text); m != nil {
			if version, err := strconv.ParseInt(m[2], 10, 64); err == nil {
				list.tags = append(list.tags, tag{version: version, digest: m[3], weak: m[1] != "", suffixed: m[4] != ""})
			}
		}
	}
	return list, nil
}

// matches reports whether the list has the current tag in a form that is accepted.
func (l tagList) matches(current tag, acceptWeak, acceptSuffix bool) bool {
	return l.star || slices.ContainsFunc(l.tags, func(t tag) bool {
		return t.version == current.version && (t.digest == "" || t.digest == current.digest) &&
			(acceptWeak || !t.weak) && (acceptSuffix || !t.suffixed)
	})
}
