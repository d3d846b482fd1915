package repository

import (
	"context"
	"fmt"
	"slices"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/tenancy"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/storage"
)

// WithTenant returns a context in which repositories with a Mapping.Tenant touch only that
// tenant's rows. For an integer or uuid column, give the value as text. An empty name is
// no tenant, and such a repository's calls then fail with domain.ErrNoTenant.
func WithTenant(ctx context.Context, tenant string) context.Context {
	return tenancy.With(ctx, tenancy.Tenant{Name: tenant})
}

// AllTenants returns a context for a maintenance job. In it finders see every tenant's
// aggregates, and one that was loaded saves to its own tenant. A call that needs one
// aggregate fails if several tenants have the id.
func AllTenants(ctx context.Context) context.Context {
	return tenancy.With(ctx, tenancy.Tenant{All: true})
}

// TenantOf returns what [WithTenant] was given, or "".
func TenantOf(ctx context.Context) string { return tenancy.From(ctx).Name }

var errNoTenant = fmt.Errorf("%w: give the context one with repository.WithTenant", domain.ErrNoTenant)

// A keyspace is the keys that one call may touch.
type keyspace struct {
	*keyLayout
	// tenant is nil if the table has no such column, or under AllTenants.
	tenant any
}

func (s keyspace) spansTenants() bool { return s.firstOfID > 0 && s.tenant == nil }

// keyspace starts every call that reaches the store.
func (r *WriteRepository[T]) keyspace(ctx context.Context) (s keyspace, err error) {
	var tenant tenancy.Tenant
	if r.schema.HasTenant {
		if tenant = tenancy.From(ctx); tenant == (tenancy.Tenant{}) {
			return s, fmt.Errorf("%s: %w", r.name, errNoTenant)
		}
	}
	if s.keyLayout, err = r.liveKeyLayout(ctx); err == nil && tenant.Name != "" {
		s.tenant, err = s.parseTenant(tenant.Name)
	}
	return s, err
}

// beginWrite comes before keyspace in a call that writes or locks. On SQLite a transaction
// that has read, if only about a table, can no longer wait for the write lock.
func (r *WriteRepository[T]) beginWrite(ctx context.Context) error {
	if r.liveKeys.Load() != nil || txn.From(ctx) == nil {
		return nil
	}
	_, err := r.store.Read(ctx, r.schema, storage.Query{Keys: []storage.Key{}, Lock: storage.Exclusive})
	return err
}

func (s keyspace) parseTenant(name string) (any, error) {
	tenant, err := s.parts[0].parse(name)
	if err != nil {
		return nil, fmt.Errorf("%w: the tenant's column cannot hold %.200q", domain.ErrInvalidValue, name)
	}
	return tenant, nil
}

// liveKeyLayout asks the store once. A database takes "042" for the tenant 42, and
// MariaDB even "42abc".
func (r *WriteRepository[T]) liveKeyLayout(ctx context.Context) (*keyLayout, error) {
	if known := r.liveKeys.Load(); known != nil {
		return known, nil
	}
	live, err := r.store.Inspect(ctx, r.schema)
	known := r.keys
	if err != nil || live != nil && len(live.Columns) == 0 {
		return known, err // the call itself says that there is no table
	}
	if live != nil {
		known = known.in(r.schema, live)
	}
	r.liveKeys.Store(known)
	return known, nil
}

// keyOf returns the key of the one aggregate that a call names.
func (r *WriteRepository[T]) keyOf(ctx context.Context, id domain.ID[T]) (storage.Key, error) {
	keys, err := r.keysOf(ctx, []domain.ID[T]{id}, exactlyOne)
	if err != nil {
		return "", err
	}
	return keys[0], nil
}

// perID says how many keys a call can take for each id. There is none for an id that
// cannot exist, and under AllTenants there is one for each tenant that has it.
type perID int

const (
	exactlyOne perID = iota
	atMostOne
	anyNumber
)

// keysOf returns the keys of ids, in their order.
func (r *WriteRepository[T]) keysOf(ctx context.Context, ids []domain.ID[T], want perID) ([]storage.Key, error) {
	if err := checkSize(len(ids)); err != nil {
		return nil, err
	}
	space, err := r.keyspace(ctx)
	if err != nil {
		return nil, err
	}
	keys, scratch := make([]storage.Key, 0, len(ids)), make(storage.Row, 0, 4)
	if space.tenant != nil {
		scratch = append(scratch, space.tenant)
	}
	for _, id := range ids {
		if key, err := space.parse(scratch, string(id)); err == nil {
			keys = append(keys, storage.KeyOf(key...))
		} else if want == exactlyOne {
			return nil, fmt.Errorf("%w: no id of the mapping's Key kind reads like that", r.notFound(string(id)))
		}
	}
	if space.spansTenants() {
		return r.inEachTenant(ctx, keys, want)
	}
	return keys, nil
}

// inEachTenant looks up the whole keys for some that lack their tenant.
func (r *WriteRepository[T]) inEachTenant(ctx context.Context, ids []storage.Key, want perID) (keys []storage.Key, err error) {
	whole := map[storage.Key][]storage.Key{}
	for chunk := range slices.Chunk(ids, MaxIn/r.schema.KeyLen) {
		q := storage.Query{Where: make([]storage.Cond, r.schema.KeyLen-1), VersionsOnly: true}
		for _, id := range chunk {
			for i, part := range id.Parts() {
				q.Where[i].Column, q.Where[i].Values = 1+i, append(q.Where[i].Values, part)
			}
		}
		found, err := r.store.Read(ctx, r.schema, q)
		if err != nil {
			return nil, err
		}
		for _, stored := range found {
			id := storage.KeyOf(stored.Row[1:r.schema.KeyLen]...)
			whole[id] = append(whole[id], r.schema.Key(stored))
		}
	}
	for _, id := range ids {
		found := inOrder(whole[id])
		switch name := r.idOf(storage.KeyOf(nil) + id); {
		case len(found) == 0 && want == exactlyOne:
			return nil, r.notFound(name)
		case len(found) > 1 && want != anyNumber:
			return nil, r.describe("find", name, fmt.Errorf("several tenants have that id: %w", errNoTenant))
		}
		keys = append(keys, found...)
	}
	return keys, nil
}

func (r *WriteRepository[T]) idOf(key storage.Key) string { return r.keys.id(key.Parts()) }

// queueKey keeps the calls of different tenants apart even where the table has no such
// column, since a tenant may have a schema or a row policy of its own.
func queueKey(ctx context.Context, key storage.Key) storage.Key {
	if tenant := tenancy.From(ctx); tenant != (tenancy.Tenant{}) {
		return key + storage.KeyOf(tenant.Name)
	}
	return key
}
