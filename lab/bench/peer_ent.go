package main

import (
	"context"
	"database/sql"
	"errors"

	"entgo.io/ent/dialect"
	entsql "entgo.io/ent/dialect/sql"

	"github.com/lockstep/lockstep/lab/bench/ent"
	entaccount "github.com/lockstep/lockstep/lab/bench/ent/account"
)

// entPeer is ent on pgx, which caches prepared statements for it. Copying an
// entity into a record costs it one allocation that the others do not pay.
type entPeer struct {
	client   *ent.Client
	accounts *ent.AccountClient
}

func (e *env) ent() entPeer {
	client := ent.NewClient(ent.Driver(entsql.OpenDB(dialect.Postgres, e.pool(sql.Open("pgx", e.dsn)))))
	return entPeer{client, client.Account}
}

func fromEnt(a *ent.Account) *record {
	return &record{
		ID: a.ID, LockVersion: a.LockVersion, Owner: a.Owner, Email: a.Email,
		Currency: a.Currency, Balance: a.Balance, ChangedAt: a.ChangedAt,
	}
}

func (p entPeer) find(ctx context.Context, id string) (*record, error) {
	a, err := p.accounts.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return fromEnt(a), nil
}

func (p entPeer) findMany(ctx context.Context, ids []string) ([]*record, error) {
	as, err := p.accounts.Query().Where(entaccount.IDIn(ids...)).Order(entaccount.ByID()).All(ctx)
	rs := make([]*record, len(as))
	for i, a := range as {
		rs[i] = fromEnt(a)
	}
	return rs, err
}

// save uses Update, since UpdateOne would add a transaction and read the row back.
func (p entPeer) save(ctx context.Context, r *record) error {
	n, err := p.accounts.Update().Where(entaccount.ID(r.ID), entaccount.LockVersion(r.LockVersion)).
		SetLockVersion(r.LockVersion + 1).SetOwner(r.Owner).SetEmail(r.Email).SetCurrency(r.Currency).
		SetBalance(r.Balance).SetChangedAt(r.ChangedAt).Save(ctx)
	return guarded(int64(n), 1, err)
}

func (p entPeer) transact(ctx context.Context, work func(peer) error) error {
	tx, err := p.client.Tx(ctx)
	if err != nil {
		return err
	}
	if err := work(entPeer{accounts: tx.Account}); err != nil {
		return errors.Join(err, tx.Rollback())
	}
	return tx.Commit()
}
