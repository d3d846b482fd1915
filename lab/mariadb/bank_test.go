package mariadb

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/eventlog"
	"github.com/lockstep/lockstep/unitofwork"
)

type account struct {
	domain.Root[account]
	Notes string `db:"notes"`
}

type order struct {
	domain.Root[order]
	Notes string `db:"notes"`
	Lines []line
}

type line struct {
	Notes string `db:"notes"`
}

type accountID = domain.ID[account]

func named(id accountID, notes string) *account { return &account{domain.NewRoot(id), notes} }

// A bank is a store and its repositories on one pool.
type bank struct {
	db       *sqlx.DB
	store    *dbal.Store
	uow      *unitofwork.UnitOfWork
	accounts *repository.WriteRepository[account]
	orders   *repository.WriteRepository[order]
	log      *eventlog.Log
}

// hot are the accounts that a new bank has.
var hot = []accountID{"a", "b", "c", "d", "e", "f"}

// newBank creates the tables, with the server's default collation.
func newBank(t *testing.T, dsn string) *bank {
	b := openBank(t, dsn)
	testdb.Exec(t, b.db,
		"CREATE TABLE accounts (id varchar(40) PRIMARY KEY, lock_version bigint NOT NULL, notes longtext NOT NULL)",
		"CREATE TABLE orders (id bigint AUTO_INCREMENT PRIMARY KEY, lock_version bigint NOT NULL, notes varchar(20) NOT NULL)",
		"CREATE TABLE order_lines (order_id bigint REFERENCES orders (id), position int, notes text, PRIMARY KEY (order_id, position))",
		"CREATE TABLE event_streams (stream_name varchar(40) PRIMARY KEY, stream_version bigint NOT NULL)",
		`CREATE TABLE events (stream_name varchar(40) NOT NULL, event_version bigint NOT NULL, event_type text, payload text,
			metadata text, recorded_at datetime(6), UNIQUE (stream_name, event_version))`)
	for _, id := range hot {
		testdb.Exec(t, b.db, "INSERT INTO accounts VALUES ('"+string(id)+"', 1, '')")
	}
	return b
}

func openBank(t *testing.T, dsn string) *bank {
	b := &bank{db: testdb.Open(t, "mysql", dsn)}
	b.db.SetMaxIdleConns(8)
	var errs [4]error
	b.store, errs[0] = dbal.New(b.db, nil)
	b.uow = unitofwork.New(b.store, nil)
	b.accounts, errs[1] = repository.New(b.store, repository.Mapping[account]{Table: "accounts", Key: repository.TextKey}, nil)
	b.orders, errs[2] = repository.New(b.store, repository.Mapping[order]{
		Table: "orders", Key: repository.SerialKey, Children: []repository.Child{{Field: "Lines", Table: "order_lines", ParentColumn: "order_id"}},
	}, nil)
	b.log, errs[3] = eventlog.New(b.store, nil)
	require.NoError(t, errors.Join(errs[:]...))
	return b
}

func (b *bank) load(t *testing.T, id accountID) *account {
	t.Helper()
	a, err := b.accounts.FindByID(t.Context(), id)
	require.NoError(t, err)
	return a
}

func (b *bank) note(ctx context.Context, id accountID, word string) error {
	return errorOf(b.accounts.Update(ctx, id, func(a *account) error {
		a.Notes += " " + word
		return nil
	}))
}

var errUndo = errors.New("the test rolls back")

func (b *bank) noteAndRollBack(ctx context.Context, id accountID, word string) error {
	return b.uow.Run(ctx, func(ctx context.Context) error { return cmp.Or(b.note(ctx, id, word), errUndo) })
}

// words counts each word in the database.
func (b *bank) words(t *testing.T) map[string]int {
	t.Helper()
	var texts []string
	require.NoError(t, b.db.Select(&texts, `SELECT notes FROM accounts UNION ALL SELECT notes FROM orders
		UNION ALL SELECT notes FROM order_lines UNION ALL SELECT event_type FROM events`))
	counts := map[string]int{}
	for word := range strings.FieldsSeq(strings.Join(texts, " ")) {
		counts[word]++
	}
	return counts
}

// A command writes a word of its own into so many places.
type command struct {
	name   string
	places int
	run    func(ctx context.Context, b *bank, word string) error
}

func anyHot() accountID { return hot[rand.N(len(hot))] }

var commands = []command{
	{"insert", 1, func(ctx context.Context, b *bank, word string) error {
		return b.accounts.Save(ctx, named(accountID(word), word))
	}},
	{"upsert", 1, func(ctx context.Context, b *bank, word string) error {
		return b.accounts.ForceUpsert(ctx, []*account{named(accountID(word), word)})
	}},
	{"serial", 1, func(ctx context.Context, b *bank, word string) error { return b.orders.Save(ctx, &order{Notes: word}) }},
	{"children", 3, func(ctx context.Context, b *bank, word string) error {
		return b.orders.Save(ctx, &order{Notes: word, Lines: []line{{word}, {word}}})
	}},
	{"update", 1, func(ctx context.Context, b *bank, word string) error { return b.note(ctx, anyHot(), word) }},
	{"batch", 2, func(ctx context.Context, b *bank, word string) error {
		return errorOf(b.accounts.UpdateMany(ctx, hot[rand.N(len(hot)-1):][:2], func(as []*account) error {
			as[0].Notes += " " + word
			as[1].Notes += " " + word
			return nil
		}))
	}},
	{"append", 2, func(ctx context.Context, b *bank, word string) error {
		stream := string(anyHot())
		version, err := b.log.Version(ctx, stream)
		if err != nil {
			return err
		}
		return errorOf(b.log.Append(ctx, stream, version, eventlog.Event{Type: word}, eventlog.Event{Type: word}))
	}},
	{"unit", 3, func(ctx context.Context, b *bank, word string) error {
		id := anyHot()
		return b.uow.RunWithRetry(ctx, func(ctx context.Context) error {
			if _, err := b.accounts.FindByID(ctx, id); err != nil {
				return err
			}
			if err := b.noteAndRollBack(ctx, id, word); !errors.Is(err, errUndo) {
				return err
			}
			return errors.Join(
				b.uow.Run(ctx, func(ctx context.Context) error { return b.note(ctx, id, word) }),
				errorOf(b.store.Querier(ctx).ExecContext(ctx, "INSERT INTO accounts VALUES (?, 1, ?)", word, word)),
				errorOf(b.log.Append(ctx, string(id), eventlog.AnyVersion, eventlog.Event{Type: word})))
		})
	}},
}

// A result is what a command's caller was told.
type result struct {
	command
	word string
	err  error
}

// requireTruthful checks that each acknowledged command is in the database once,
// a refused one not at all, and one of unknown outcome at most once.
func (b *bank) requireTruthful(t *testing.T, results []result) {
	t.Helper()
	words, told := b.words(t), map[string]int{}
	for _, r := range results {
		outcome, allowed := "refused", []int{0}
		if r.err == nil {
			outcome, allowed = "acknowledged", []int{r.places}
		} else if errors.Is(r.err, domain.ErrOutcomeUnknown) {
			outcome, allowed = "unknown", []int{0, r.places}
		}
		assert.Contains(t, allowed, words[r.word], "%s %s: %v", r.name, r.word, r.err)
		told[outcome]++
	}
	t.Log(told)
}

func errorOf[T any](_ T, err error) error { return err }

func start(call func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- call() }()
	return done
}
