package txn

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/observe"
	"github.com/lockstep/lockstep/monitor"
	"github.com/lockstep/lockstep/repository/storage"
)

var (
	errAbort = errors.New("the test rolls back")
	accounts = &storage.Schema{Name: "accounts", KeyLen: 1, Version: 1, Columns: []storage.Column{{Name: "id"}, {Name: "version"}}}
)

// missing is the one id that has no row.
const missing = "missing"

// A database writes down what it is asked to do, and stores nothing.
type database struct {
	storage.Store
	limit  int              // of its connections
	errors map[string]error // by the step that fails

	mu    sync.Mutex
	steps []string
	inUse int
}

type transaction struct {
	storage.Tx
	*database
	ended sync.Once
}

// A fixture is a store on a database, under a clock that moves only when all wait.
type fixture struct {
	*Store
	t  *testing.T
	db *database
}

func with(t *testing.T, test func(*testing.T, fixture)) {
	synctest.Test(t, func(t *testing.T) {
		db := &database{errors: map[string]error{}}
		src, err := SourceOf(db)
		require.NoError(t, err)
		test(t, fixture{NewStore(src, db), t, db})
		time.Sleep(time.Minute) // so that any timer that is left shows
		require.Zero(t, db.inUse, "open transactions")
		require.Empty(t, budgets.of)
	})
}

func (d *database) note(step ...any) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	text := strings.TrimSpace(fmt.Sprintln(step...))
	d.steps = append(d.steps, text)
	return d.errors[text]
}

func (d *database) use(connections int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.inUse += connections
}

func (d *database) Connections() (inUse, limit int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.inUse, d.limit
}

func (d *database) Database() *database { return d }

func (d *database) Begin(context.Context, sql.TxOptions) (*transaction, error) {
	d.use(+1)
	return &transaction{database: d}, d.note("begin")
}

func (d *database) Read(_ context.Context, _ *storage.Schema, q storage.Query) (found []*storage.Snapshot, err error) {
	for _, key := range q.Keys {
		if key.String() != missing {
			found = append(found, &storage.Snapshot{Row: key.Parts()})
		}
	}
	return found, d.note(map[bool]string{false: "read", true: "lock"}[q.Lock != storage.NoLock], q.Keys)
}

func (d *database) Apply(_ context.Context, p *storage.Plan) (storage.Result, error) {
	return storage.Result{}, d.note("write", p.Roots().Keys())
}

func (t *transaction) Read(ctx context.Context, s *storage.Schema, q storage.Query) ([]*storage.Snapshot, error) {
	return t.database.Read(ctx, s, q)
}

func (t *transaction) Apply(ctx context.Context, p *storage.Plan) (storage.Result, error) {
	return t.database.Apply(ctx, p)
}

func (t *transaction) end(step string) error {
	err := sql.ErrTxDone
	t.ended.Do(func() {
		t.use(-1)
		err = t.note(step)
	})
	return err
}

func (t *transaction) Commit(context.Context) error              { return t.end("commit") }
func (t *transaction) Rollback() error                           { return t.end("rollback") }
func (t *transaction) Savepoint(_ context.Context, n int) error  { return t.note("savepoint", n) }
func (t *transaction) Release(_ context.Context, n int) error    { return t.note("release", n) }
func (t *transaction) RollbackTo(_ context.Context, n int) error { return t.note("undo", n) }
func (t *transaction) IsConflict(error) bool                     { return false }

func (t *transaction) LimitIdle(_ context.Context, limit time.Duration) error {
	return t.note("idle", limit)
}

// took returns the steps since it was last called.
func (f fixture) took() string {
	f.db.mu.Lock()
	defer f.db.mu.Unlock()
	steps := f.db.steps
	f.db.steps = nil
	return strings.Join(steps, ", ")
}

func (f fixture) run(ctx context.Context, work Work) error { return f.Run(ctx, sql.TxOptions{}, work) }

func (f fixture) read(ctx context.Context, id string) error {
	_, err := f.Read(ctx, accounts, storage.Query{Keys: []storage.Key{storage.KeyOf(id)}})
	return err
}

func (f fixture) write(ctx context.Context, id string) error {
	writes := []storage.Write{{Next: &storage.Snapshot{Row: storage.Row{id, int64(1)}}}}
	_, err := f.Apply(ctx, &storage.Plan{Steps: []storage.Step{{Schema: accounts, Writes: writes}}})
	return err
}

func retry(ctx context.Context, try func(*Attempt) error) error {
	policy, _ := Policy{}.Resolve()
	ctx, call := observe.Start(ctx, &monitor.Hooks{}, monitor.Operation{})
	return policy.Retry(ctx, call, try)
}

// afterLosing retries a unit whose first attempt lost on the ids. The later ones run work.
func (f fixture) afterLosing(work func(ctx context.Context, attempt int) error, ids ...string) error {
	return retry(f.t.Context(), func(a *Attempt) error {
		if a.Number == 2 {
			f.took()
		}
		return a.Run(f.t.Context(), f.Source, sql.TxOptions{}, func(ctx context.Context) error {
			if a.Number > 1 {
				return work(ctx, a.Number)
			}
			for _, id := range ids {
				require.NoError(f.t, f.write(ctx, id))
			}
			return domain.ErrConflict
		})
	})
}

// aloneAfterLosing is afterLosing for a call outside any unit. It loads the row before work.
func (f fixture) aloneAfterLosing(id string, work func(ctx context.Context, attempt int) error) error {
	return retry(f.t.Context(), func(a *Attempt) error {
		if a.Number == 1 {
			a.Claim(accounts.Name, []storage.Key{storage.KeyOf(id)})
			return domain.ErrConflict
		}
		return a.RunAlone(f.t.Context(), f.Store, func(ctx context.Context) error {
			if err := f.read(ctx, id); err != nil {
				return err
			}
			return work(ctx, a.Number)
		})
	})
}
