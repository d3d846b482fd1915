package storetest

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type refusals struct{ *fixture }

type voucher struct {
	domain.Root[voucher]
	Code    string  `db:"code"`
	Amount  int64   `db:"amount"`
	State   string  `db:"state"`
	Account *string `db:"account_id"`
}

const secret = "secret"

func newVoucher() *voucher {
	return &voucher{Root: domain.NewRoot(domain.NewID[voucher]()), State: "open"}
}

func (f refusals) vouchers(stateType, constraints string) *repository.WriteRepository[voucher] {
	f.needSQL()
	table := f.rootTable("{uuid}", "code varchar(3), amount smallint, state "+stateType+", account_id {uuid}"+constraints)
	return newRepo(f.fixture, repository.Mapping[voucher]{Table: table}, repository.Config{})
}

func (f refusals) foreignKey(options string) (name, clause string) {
	name = f.mapping.Table + "_fk"
	clause = ", CONSTRAINT " + name + " FOREIGN KEY (account_id) REFERENCES " + f.mapping.Table + " (id) " + options
	if f.dialect == dbal.SQLite {
		name = ""
		if f.number("PRAGMA foreign_keys") == 0 {
			f.t.Skip("foreign keys are off")
		}
	}
	return name, clause
}

// spoilByEveryPath returns the error of each way to write a spoilt voucher, and checks that none wrote.
func (f refusals) spoilByEveryPath(vouchers *repository.WriteRepository[voucher], spoil func(*voucher)) map[string]error {
	stored := newVoucher()
	require.NoError(f.t, vouchers.Save(f.ctx, stored))
	spoilt := func() *voucher {
		v := newVoucher()
		spoil(v)
		return v
	}
	errs := map[string]error{
		"insert": vouchers.Save(f.ctx, spoilt()),
		"batch":  vouchers.BatchInsert(f.ctx, []*voucher{newVoucher(), spoilt()}),
		"upsert": vouchers.ForceUpsert(f.ctx, []*voucher{spoilt()}),
		"unit":   f.uow.Run(f.ctx, func(ctx context.Context) error { return vouchers.Save(ctx, spoilt()) }),
		"update": errorOf(vouchers.Update(f.ctx, stored.ID(), func(v *voucher) error {
			spoil(v)
			return nil
		})),
	}
	for path, err := range errs {
		require.Error(f.t, err, path)
		requireRefused(f.t, err)
		require.NotContains(f.t, err.Error(), secret, path)
	}
	left, err := vouchers.FindOne(f.ctx)
	require.NoError(f.t, err)
	require.Equal(f.t, stored, left)
	require.NoError(f.t, vouchers.Delete(f.ctx, left))
	return errs
}

func requireBroken(t *testing.T, err error, constraint, path string) {
	t.Helper()
	broken, ok := errors.AsType[*domain.ConstraintError](err)
	require.True(t, ok, "%s: %v", path, err)
	require.ErrorIs(t, err, domain.ErrConstraint, path)
	require.NotErrorIs(t, err, domain.ErrInvalidValue, path)
	require.Equal(t, constraint, broken.Constraint, path)
	require.Error(t, broken.Err, "%s: the driver's error", path)
}

func (f refusals) AValueThatDoesNotFitItsColumnIsInvalid(t *testing.T) {
	f.needSQL()
	f.skipOn(dbal.SQLite, "a column has no length, range or labels")
	state := "enum('open')"
	if f.dialect == dbal.PostgreSQL {
		state = f.mapping.Table + "_state"
		f.exec("CREATE TYPE " + state + " AS ENUM ('open')")
		t.Cleanup(func() { f.exec("DROP TYPE " + state) })
	}
	vouchers := f.vouchers(state, "")
	for reason, spoil := range map[string]func(*voucher){
		"too long":     func(v *voucher) { v.Code = secret },
		"out of range": func(v *voucher) { v.Amount = 1 << 20 },
		"labels":       func(v *voucher) { v.State = secret },
	} {
		for path, err := range f.spoilByEveryPath(vouchers, spoil) {
			require.ErrorIs(t, err, domain.ErrInvalidValue, "%s, %s", reason, path)
			require.ErrorContains(t, err, reason, path)
		}
	}
}

func (f refusals) ACheckIsAConstraintError(t *testing.T) {
	vouchers := f.vouchers("{name}", ", CONSTRAINT known_state CHECK (state = 'open')")
	for path, err := range f.spoilByEveryPath(vouchers, func(v *voucher) { v.State = secret }) {
		requireBroken(t, err, "known_state", path)
	}
}

func (f refusals) AForeignKeyIsAConstraintErrorFromEitherEnd(t *testing.T) { f.breakForeignKey(t, "") }

func (f refusals) ARestrictingForeignKeyIsOneToo(t *testing.T) {
	f.breakForeignKey(t, "ON DELETE RESTRICT")
}

func (f refusals) ADeferredForeignKeyIsOneAtTheCommit(t *testing.T) {
	f.skipOn(dbal.MariaDB, "no constraint can be deferred")
	f.breakForeignKey(t, "DEFERRABLE INITIALLY DEFERRED")
}

func (f refusals) breakForeignKey(t *testing.T, options string) {
	name, clause := f.foreignKey(options)
	vouchers := f.vouchers("{name}", clause)
	for path, err := range f.spoilByEveryPath(vouchers, func(v *voucher) { v.Account = new(domain.NewID[account]().String()) }) {
		requireBroken(t, err, name, path)
	}
	a, v := f.saved(1), newVoucher()
	v.Account = new(a.ID().String())
	require.NoError(t, vouchers.Save(f.ctx, v))
	requireBroken(t, f.accounts.Delete(f.ctx, a), name, "delete")
	f.requireStored(1, 1, a)
}
