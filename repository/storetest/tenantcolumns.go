package storetest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type tenantColumns struct{ *fixture }

// An owned aggregate has fields for all of its key.
type owned[V any] struct {
	domain.Root[owned[V]]
	Tenant  V      `db:"tenant_id"`
	ID      string `db:"id"`
	Version int64  `db:"lock_version"`
	Total   int64  `db:"total"`
}

func ownedIn[V any](r *billing) *repository.WriteRepository[owned[V]] {
	return newRepo(r.f, repository.Mapping[owned[V]]{Table: r.mapping.Table, Key: repository.TextKey, Tenant: "tenant_id"}, repository.Config{})
}

const (
	someUUID  = "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0fabcd"
	otherUUID = "0190a1b2-c3d4-7e5f-8a6b-7c8d9e0fabce"
)

// requireOneTenant checks that the spellings all name the first, and that other does not.
func (r *billing) requireOneTenant(other string, spellings ...string) {
	f, t := r.f, r.f.t
	t.Helper()
	r.insert(f.as(other), newBill("1", 100, "y"))
	b := newBill("1", 0, "x")
	r.insert(f.as(spellings[len(spellings)-1]), b)
	for _, spelling := range spellings {
		ctx := f.as(spelling)
		require.NoError(t, errors.Join(raiseBill(b), r.Save(ctx, b)), spelling)
		require.Equal(t, b.String(), r.list(ctx))
		require.Equal(t, b, r.get(ctx, "1"))
		require.ErrorIs(t, r.Save(ctx, newBill("1", 0)), domain.ErrConflict, spelling)
		if f.db != nil {
			found, err := r.Select(ctx, sq.Select("b.*").From(r.mapping.Table+" b"))
			require.NoError(t, err)
			require.Equal(t, b.String(), listBills(found))
		}
	}
	require.NoError(t, errorOf(r.UpdateEach(r.all, raiseBill)))
	require.Equal(t, "1 v2 101 [{y 101}]", r.list(f.as(other)))
}

func (f tenantColumns) SpellingsOfAnIntegerAreOneTenant(t *testing.T) {
	f.needSQL() // without a field, only the column's type says that it is an integer
	r := f.billing("integer", "", repository.Config{})
	r.requireOneTenant("7", "42", "042", "+42")
	for _, name := range []string{"42abc", "42.0", "acme", "0x2a"} {
		require.ErrorIs(t, errorOf(r.FindAll(f.as(name))), domain.ErrInvalidValue, name)
		require.ErrorIs(t, r.Save(f.as(name), newBill("2", 0)), domain.ErrInvalidValue, name)
	}
	require.Empty(t, r.list(f.as("4294967338")), "it is 42 in 32 bits")
}

func (f tenantColumns) SpellingsOfAUUIDAreOneTenant(t *testing.T) {
	f.needSQL()
	r := f.billing("uuid", "", repository.Config{})
	r.requireOneTenant(otherUUID, someUUID, strings.ToUpper(someUUID), strings.ReplaceAll(someUUID, "-", ""))
	require.ErrorIs(t, errorOf(r.FindAll(f.as("acme"))), domain.ErrInvalidValue)
}

func (f tenantColumns) ANameIsData(t *testing.T) {
	r := f.billing("{name}", "", repository.Config{})
	names := []string{"a", "A", "a ", " ", "%", "_", "NULL", "0", "00", "' OR ''='", "a,b", awkward}
	for i, name := range names {
		r.insert(f.as(name), newBill("1", int64(i), "x"))
	}
	for i, name := range names {
		require.NoError(t, errorOf(r.Update(f.as(name), "1", raiseBill)))
		require.Equal(t, fmt.Sprintf("1 v2 %d [{x %[1]d}]", i+1), r.list(f.as(name)), "%q", name)
	}
	for _, name := range []string{"a\x00", "\xff"} {
		require.ErrorIs(t, errorOf(r.FindAll(f.as(name))), domain.ErrInvalidValue)
	}
}

func (f tenantColumns) ACollationThatFoldsCaseJoinsNoTenants(t *testing.T) {
	f.needSQL()
	f.needOneServer("the other servers lack the collation")
	columnType := map[dbal.Dialect]string{dbal.SQLite: "text COLLATE NOCASE", dbal.MariaDB: "varchar(20) COLLATE utf8mb4_general_ci"}[f.dialect]
	if f.dialect == dbal.PostgreSQL {
		if f.number("SELECT count(*) FROM pg_collation WHERE collprovider = 'i'") == 0 {
			t.Skip("the server has no ICU")
		}
		name := f.mapping.Table + "_folding"
		f.exec("CREATE COLLATION " + name + " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
		t.Cleanup(func() { f.exec("DROP COLLATION " + name) })
		columnType = "text COLLATE " + name
	}
	r, upper := f.billing(columnType, "", repository.Config{}), f.as("ACME")
	r.insert(r.acme, newBill("1", 10, "x"))
	for name, call := range r.callsOnID("1") {
		require.ErrorIs(t, call(upper), domain.ErrNotFound, name)
	}
	for name, call := range r.callsOnMany("1") {
		n, err := call(upper)
		require.NoError(t, err, name)
		require.Zero(t, n, name)
	}
	for name, call := range r.callsOnObject(&bill{Root: domain.RestoreRoot[bill]("1", 1)}) {
		require.ErrorIs(t, call(upper), domain.ErrConflict, name)
	}
	require.ErrorIs(t, ownedIn[string](r).Save(upper, &owned[string]{ID: "1", Version: 1}), domain.ErrConflict)
	require.Error(t, r.ForceUpsert(upper, []*bill{newBill("1", 0)}))
	require.NoError(t, errorOf(r.ForceDelete(upper, []billID{"1"})))
	r.insert(upper, newBill("2", 20, "y"))
	found, err := r.Select(upper, sq.Select("b.*").From(r.mapping.Table+" b").OrderBy("id").Limit(1))
	require.NoError(t, err)
	require.Equal(t, "2 v1 20 [{y 20}]", listBills(found))
	require.Equal(t, "1 v1 10 [{x 10}]", r.list(r.acme))
}

func requireTenantField[V comparable](f *fixture, columnType string, ours, theirs V, spelling string) {
	t := f.t
	t.Helper()
	r, ctx, other := ownedIn[V](f.billing(columnType, "", repository.Config{})), f.as(spelling), f.as(fmt.Sprint(theirs))
	a := &owned[V]{ID: "1"}
	require.NoError(t, errors.Join(r.Save(ctx, a), r.Save(other, &owned[V]{Tenant: theirs, ID: "1"})))
	require.Equal(t, ours, a.Tenant, "a save fills the field")

	// It is as one that came from a cache, whose Root knows no tenant.
	cached := &owned[V]{Tenant: ours, ID: "1", Version: 1}
	for i, err := range []error{
		r.Save(other, cached), r.Delete(other, cached), r.BatchDelete(other, []*owned[V]{cached}), errorOf(r.Explain(other, cached)),
		r.ForceUpsert(other, []*owned[V]{cached}), r.Save(other, &owned[V]{Tenant: ours, ID: "2"}),
	} {
		require.ErrorIs(t, err, domain.ErrNotFound, "call %d", i)
	}
	a.Tenant = theirs
	require.ErrorIs(t, r.Save(ctx, a), domain.ErrInvalidID)
	all := repository.AllTenants(f.ctx)
	require.ErrorIs(t, r.Save(all, a), domain.ErrInvalidID)

	require.NoError(t, errors.Join(r.Save(all, cached), r.Save(all, &owned[V]{Tenant: theirs, ID: "2"})))
	found, err := r.FindAll(all, repository.Eq("tenant_id", ours))
	require.NoError(t, err)
	require.Equal(t, []*owned[V]{cached}, found)
	n, err := r.Count(other, repository.Eq("lock_version", 1))
	require.NoError(t, err)
	require.EqualValues(t, 2, n)
}

func (f tenantColumns) AFieldHoldsATextTenant(*testing.T) {
	requireTenantField(f.fixture, "{name}", "acme", "zeta", "acme")
}

func (f tenantColumns) AFieldHoldsAnIntegerTenant(*testing.T) {
	requireTenantField[int32](f.fixture, "integer", 42, 7, "042")
}

func (f tenantColumns) ATextFieldHoldsAnIntegerTenant(*testing.T) {
	f.needSQL()
	requireTenantField(f.fixture, "bigint", "42", "7", "042")
}

func (f tenantColumns) AFieldHoldsAUUIDTenant(*testing.T) {
	requireTenantField(f.fixture, "{uuid}", uuid.MustParse(someUUID), uuid.MustParse(otherUUID), strings.ToUpper(someUUID))
}

func (f tenantColumns) IDsMayBeUniqueAcrossTenantsAndChildrenLackTheColumn(t *testing.T) {
	f.needSQL()
	f.needOneServer("a unique key has to hold the tenant")
	table := f.rootTable("{name}", "tenant_id {name} NOT NULL, number {name}, total bigint NOT NULL")
	items := f.table("bill_id {name} NOT NULL, position integer NOT NULL, sku {name} NOT NULL, quantity bigint NOT NULL, PRIMARY KEY (bill_id, sku)")
	r := f.billingOn(repository.Mapping[bill]{
		Table: table, Key: repository.TextKey, Tenant: "tenant_id",
		Children: []repository.Child{{Field: "Items", Table: items, ParentColumn: "bill_id", KeyColumn: "sku", NoTenant: true}},
	}, repository.Config{})
	r.insert(r.acme, newBill("1", 10, "x"))
	for name, call := range r.callsOnID("1") {
		require.ErrorIs(t, call(r.zeta), domain.ErrNotFound, name)
	}
	for name, call := range r.callsOnObject(&bill{Root: domain.RestoreRoot[bill]("1", 1)}) {
		require.ErrorIs(t, call(r.zeta), domain.ErrConflict, name)
	}
	taken := domain.ErrConflict
	if f.dialect == dbal.MariaDB {
		taken = domain.ErrDuplicate
	}
	require.ErrorIs(t, r.Save(r.zeta, newBill("1", 0, "y")), taken)
	require.ErrorIs(t, r.BatchInsert(r.zeta, []*bill{newBill("1", 0, "y"), newBill("2", 0)}), taken)
	require.Error(t, r.ForceUpsert(r.zeta, []*bill{newBill("1", 0, "y")}))
	require.Error(t, ownedIn[string](r).ForceUpsert(r.zeta, []*owned[string]{{ID: "1"}}))
	require.Error(t, errorOf(r.UpdateOrCreate(r.zeta, "1", blank[bill], raiseBill)))
	require.NoError(t, errorOf(r.ForceDelete(r.zeta, []billID{"1"})))
	require.NoError(t, errors.Join(errorOf(r.Update(r.acme, "1", raiseBill)), r.ForceUpsert(r.zeta, []*bill{newBill("2", 5, "y")})))
	require.Equal(t, "1 v2 11 [{x 11}]; 2 v1 5 [{y 5}]", r.list(r.all))
}

func (f tenantColumns) SerialIDsWorkUnderATenant(t *testing.T) {
	f.needOneServer("a unique key has to hold the tenant")
	table := f.rootTable("{serial}", "tenant_id {name} NOT NULL, number {name}, total bigint NOT NULL")
	items := f.table("bill_id bigint NOT NULL, position integer NOT NULL, sku {name} NOT NULL, quantity bigint NOT NULL, PRIMARY KEY (bill_id, sku)")
	r := f.billingOn(repository.Mapping[bill]{
		Table: table, Key: repository.SerialKey, Tenant: "tenant_id",
		Children: []repository.Child{{Field: "Items", Table: items, ParentColumn: "bill_id", KeyColumn: "sku", NoTenant: true}},
	}, repository.Config{})
	for i, ctx := range []context.Context{r.acme, r.zeta} {
		bs := []*bill{{Items: []billItem{{"x", int64(i)}}}, {Items: []billItem{{"y", int64(i)}}}}
		r.insert(ctx, bs...)
		require.NoError(t, errors.Join(raiseBills(bs), r.BatchUpdate(ctx, bs)))
		require.Equal(t, listBills(bs), r.list(ctx))
	}
	require.ErrorIs(t, errorOf(r.FindByID(r.zeta, "1")), domain.ErrNotFound)
}

func (f tenantColumns) ChildrenWithoutTheColumnAreRefusedWhereTenantsShareIDs(t *testing.T) {
	f.needSQL()
	f.needOneServer("nothing shows their keys")
	m := f.billing("{name}", "", repository.Config{}).mapping
	m.Children[0].NoTenant = true
	m.Children[0].Table = f.table("bill_id {name} NOT NULL, position integer NOT NULL, sku {name} NOT NULL, quantity bigint NOT NULL")
	r := f.billingOn(m, repository.Config{})
	requireRefused(t, r.Save(r.acme, newBill("1", 1, "x")), "not unique")
}
