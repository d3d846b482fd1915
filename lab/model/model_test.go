// Package model runs the same random operations on every store, and compares all
// that a caller can see with what the in-memory store gave. Pass -rapid.seed=0 for
// other runs than the usual ones, and -rapid.checks for more.
package model

import (
	"errors"
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/lockstep/lockstep/lab/mariadb"
	"github.com/lockstep/lockstep/repository"
)

func TestMain(m *testing.M) {
	defaults := map[string]string{"rapid.seed": "1", "rapid.checks": "100", "rapid.nofailfile": "true"}
	if os.Getenv("LOCKSTEP_FAULTS") == "full" {
		defaults["rapid.checks"] = "1000"
	}
	for name, value := range defaults {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	mariadb.Main(m)
}

// succeeded holds the kinds of action that have been seen to work.
var succeeded = map[string]bool{}

func TestEveryStoreAgreesWithTheOneInMemory(t *testing.T) {
	all := backends(t)
	rapid.Check(t, func(t *rapid.T) {
		kind := one(t, "key", repository.UUIDKey, repository.TextKey, repository.IntegerKey, repository.SerialKey)
		children := rapid.Bool().Draw(t, "children")
		var worlds []*world
		for _, b := range all {
			worlds = append(worlds, newWorld(t, b, kind, children))
		}
		step := func(t *rapid.T, do action) {
			for _, w := range worlds {
				w.trace, w.errs = nil, nil
				_ = do(t.Context(), w)
				require.NoError(t, w.see(w.things.FindAll(t.Context())), w.title)
				w.trace = append(w.trace, "held:"+w.show(w.held[:]...))
			}
			want := strings.Join(worlds[0].trace, "\n")
			t.Log(want)
			for _, w := range worlds[1:] {
				assert.Equal(t, want, strings.Join(w.trace, "\n"), "%s: %v", w.title, errors.Join(w.errs...))
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"alone": func(t *rapid.T) { step(t, drawAction(t)) },
			"unit":  func(t *rapid.T) { step(t, drawUnit(t, 0)) },
		})
	})
	for _, kind := range kinds {
		assert.True(t, succeeded[kind], "%s never succeeded", kind)
	}
}
