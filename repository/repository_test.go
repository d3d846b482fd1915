package repository_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/unitofwork"
)

// These tests are of what is decided above the store, where one store will do.

type note struct {
	Text string `db:"text,json"`
}

type board struct {
	domain.Root[board]
	Notes []note
}

// boardWith returns a repository in which board 1 has one note.
func boardWith(text string) *repository.WriteRepository[board] {
	boards := must(repository.New(inmemory.New(), repository.Mapping[board]{
		Table: "boards", Key: repository.SerialKey, Children: []repository.Child{{Field: "Notes", Table: "notes", ParentColumn: "board_id"}},
	}, nil))
	check(boards.Save(ctx, &board{Notes: []note{{text}}}))
	return boards
}

func TestAnIDThatRepeatsInALongListBringsItsChildrenOnce(t *testing.T) {
	ids := make([]domain.ID[board], repository.MaxIn+1)
	for i := range ids {
		ids[i] = domain.IDFromInt64[board](int64(i%repository.MaxIn + 1))
	}
	require.Equal(t, []note{{"x"}}, must(boardWith("x").FindByIDs(ctx, ids))[0].Notes)
}

func TestAChildThatBecomesItsOwnJSONIsWritten(t *testing.T) {
	boards := boardWith("x")
	must(boards.Update(ctx, "1", func(b *board) error {
		b.Notes[0].Text = `"x"`
		return nil
	}))
	require.Equal(t, []note{{`"x"`}}, must(boards.FindByID(ctx, "1")).Notes)
}

type oneWay struct{ cents int64 }

func (m oneWay) MarshalJSON() ([]byte, error) { return json.Marshal(m.cents) }

type stamp struct {
	time.Time
	By string
}

func TestEveryFieldThatWouldLoseDataIsNamedAtOnce(t *testing.T) {
	type document struct {
		domain.Root[document]
		Price oneWay `db:"price,json"`
		Stamp stamp  `db:"stamp,json"`
		Title string
	}
	_, err := repository.New(inmemory.New(), repository.Mapping[document]{Table: "documents"}, nil)
	require.Regexp(t, `Price .*add UnmarshalJSON\n.*Stamp .*drops its other fields.*\n.*Title has no db tag`, err)
}

func TestCombineDoesNotWaitForADecisionThatWaitsForAnEarlierCall(t *testing.T) {
	store, _ := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey}, &repository.Config{Combine: true}))
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	firstDone, second := make(chan struct{}), make(chan error, 1)
	startSecond := sync.OnceFunc(func() {
		go func() {
			_, err := accounts.Update(ctx, "1", func(a *Account) error {
				<-firstDone
				a.Balance++
				return nil
			})
			second <- err
		}()
		time.Sleep(50 * time.Millisecond) // nothing shows that it has queued
	})
	_, err := accounts.Update(ctx, "1", func(a *Account) error {
		startSecond()
		a.Balance++
		return nil
	})
	close(firstDone)
	require.NoError(t, err)
	require.NoError(t, <-second)
	require.EqualValues(t, 1002, must(accounts.FindByID(ctx, "1")).Balance)
}

func TestCombineWritesAsItGoesWhenDecisionsAreSlow(t *testing.T) {
	store, plain := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey}, &repository.Config{Combine: true}))
	var callers sync.WaitGroup
	for range 12 {
		callers.Go(func() {
			must(accounts.Update(ctx, "1", func(a *Account) error {
				time.Sleep(15 * time.Millisecond)
				assert.LessOrEqual(t, a.Version()-must(plain.FindByID(ctx, "1")).Version(), int64(2), "decisions that wait for their write")
				return nil
			}))
		})
	}
	callers.Wait()
}

func TestCombineRunsASinksAfterCommitAsItsOwnCaller(t *testing.T) {
	type caller struct{}
	store, _ := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey}, &repository.Config{
		Combine: true,
		Sink: func(ctx context.Context, _ []repository.Event) error {
			unitofwork.AfterCommit(ctx, func(ctx context.Context) { panic(ctx.Value(caller{})) })
			return nil
		},
	}))
	var callers sync.WaitGroup
	for i := range 8 {
		callers.Go(func() {
			assert.PanicsWithValue(t, i, func() {
				_, _ = accounts.Update(context.WithValue(ctx, caller{}, i), "1", func(a *Account) error {
					time.Sleep(2 * time.Millisecond) // so that the others queue
					a.Record("touched")
					return nil
				})
			})
		})
	}
	callers.Wait()
	require.EqualValues(t, 9, must(accounts.FindByID(ctx, "1")).Version())
}

func TestAPanicIsNotReportedAsSuccess(t *testing.T) {
	var reported error
	store, _ := bank()
	accounts := must(repository.New(store, repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey}, &repository.Config{
		Hooks: monitor.Hooks{Operation: func(ctx context.Context, _ monitor.Operation) (context.Context, func(error)) {
			return ctx, func(err error) { reported = err }
		}},
	}))
	require.PanicsWithValue(t, "oops", func() { _, _ = accounts.Update(ctx, "1", func(*Account) error { panic("oops") }) })
	require.Error(t, reported)
}
