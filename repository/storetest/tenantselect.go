package storetest

import (
	"context"
	"strings"
	"testing"

	sq "github.com/Masterminds/squirrel"
	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/dbal"
	"github.com/lockstep/lockstep/repository"
)

type tenantSelect struct{ *fixture }

// requireSelects runs queries that each have to find zeta's bill 2, and no other. Each would find
// something else if it saw acme's rows or a deleted bill. Each ? stands for 20.
func (f tenantSelect) requireSelects(queries ...string) {
	t := f.t
	f.needSQL()
	r := f.billing("{name}", "deleted_at", repository.Config{})
	r.insert(r.acme, newBill("1", 20, "x", "y", "z"), newBill("2", 90, "w"), newBill("3", 99))
	r.insert(r.zeta, newBill("1", 10, "w"), newBill("2", 20, "x", "y"), newBill("4", 50))
	require.NoError(t, r.DeleteAt(r.zeta, "4", 1, nil))
	names := strings.NewReplacer("BILLS", r.mapping.Table, "ITEMS", r.mapping.Children[0].Table)
	for _, query := range queries {
		var args []any
		for range strings.Count(query, "?") {
			args = append(args, 20)
		}
		f.commit(r.zeta, func(ctx context.Context) {
			found, err := r.Select(ctx, sq.Expr(names.Replace(query), args...))
			require.NoError(t, err, query)
			require.Equal(t, "2 v1 20 [{x 20} {y 20}]", listBills(found), query)
		})
	}
	found, err := r.Select(r.all, sq.Select("*").From(r.mapping.Table))
	require.NoError(t, err)
	require.Len(t, found, 5)
}

func (f tenantSelect) AQuerySeesOnlyTheTenantsLiveRows(*testing.T) {
	f.requireSelects(
		"SELECT * FROM BILLS ORDER BY total DESC LIMIT 1",
		"select BILLS.* from BILLS where total >= ? order by total desc limit 1;",
		"SELECT b.* FROM BILLS AS b ORDER BY b.total LIMIT 1 OFFSET 1",
		"SELECT b.* FROM BILLS b WHERE total = ? OR total > ?",
		"SELECT b.* FROM BILLS b JOIN ITEMS i ON i.bill_id = b.id AND i.quantity = ? WHERE i.sku = 'x'",
		"SELECT b.* FROM ITEMS i, BILLS b WHERE i.bill_id = b.id AND i.sku = 'x'",
		"SELECT b.* FROM (ITEMS i JOIN BILLS b ON i.bill_id = b.id) WHERE i.sku = 'x'",
		"SELECT b.* FROM BILLS b LEFT JOIN ITEMS i ON i.bill_id = b.id AND i.sku = 'w' WHERE i.sku IS NULL",
		"SELECT b.* FROM BILLS b LEFT JOIN BILLS more ON more.total > b.total WHERE more.id IS NULL",
		"SELECT b.* FROM BILLS b WHERE b.total = (SELECT max(total) FROM BILLS)",
		"SELECT b.* FROM BILLS b WHERE ? > 0 AND NOT EXISTS (SELECT 1 FROM ITEMS WHERE bill_id = b.id AND sku = 'w') AND total <= ?",
		"SELECT * FROM (SELECT b.* FROM BILLS b ORDER BY total DESC LIMIT 1) top",
		"WITH big AS (SELECT bill_id FROM ITEMS GROUP BY bill_id HAVING count(*) = 2) SELECT b.* FROM BILLS b JOIN big ON bill_id = b.id",
		"SELECT b.* FROM BILLS b WHERE total < 0 UNION ALL SELECT b.* FROM BILLS b ORDER BY total DESC LIMIT 1",
		"SELECT b.* /* it's FROM BILLS */ FROM -- isn't it\n BILLS /* ) */ b WHERE 'FROM BILLS' <> 'it''s' ORDER BY total DESC LIMIT 1 -- end",
	)
}

func (f tenantSelect) AQueryMayGroupByTheKey(*testing.T) {
	f.needOneServer("GROUP BY needs a primary key")
	f.requireSelects("SELECT b.* FROM BILLS b JOIN ITEMS i ON i.bill_id = b.id GROUP BY b.tenant_id, b.id HAVING count(*) = 2")
}

func (f tenantSelect) AQueryMayLeaveOutTablesThatInherit(t *testing.T) {
	f.needOneServer("ONLY would leave out every row")
	if f.dialect != dbal.PostgreSQL {
		t.Skip("only PostgreSQL has ONLY")
	}
	f.requireSelects("SELECT b.* FROM ONLY BILLS b TABLESAMPLE SYSTEM (100) ORDER BY total DESC LIMIT 1")
}

func (f tenantSelect) EachDialectsOwnSyntaxIsUnderstood(*testing.T) {
	const top = " ORDER BY total DESC LIMIT 1"
	f.requireSelects(map[dbal.Dialect][]string{
		dbal.PostgreSQL: {
			`SELECT "the bill".* FROM "BILLS" "the bill"` + top,
			"SELECT b.* FROM BILLS b" + top + " FOR UPDATE",
			"SELECT b.* FROM BILLS b" + top + " FOR NO KEY UPDATE OF b SKIP LOCKED",
			"TABLE BILLS" + top,
			`SELECT b.*, E'it\'s' AS a, $$it's$$ AS c, $q$ " $q$ AS d FROM BILLS b WHERE id <> ''` + top,
			"SELECT b.* /* a /* b */ it's */ FROM BILLS b WHERE id <> ''" + top,
			"SELECT b.* FROM BILLS b, LATERAL (SELECT count(*) n FROM ITEMS WHERE bill_id = b.id) c WHERE n = 2",
		},
		dbal.SQLite: {
			`SELECT b.* FROM main."BILLS" b` + top,
			"SELECT [the bill].* FROM [BILLS] [the bill]" + top,
			"SELECT b.* FROM `BILLS` b NOT INDEXED" + top,
			"SELECT * FROM BILLS NOT INDEXED" + top,
		},
		dbal.MariaDB: {
			"SELECT `the bill`.* FROM `BILLS` `the bill`" + top,
			"SELECT b.* FROM BILLS b" + top + " FOR UPDATE",
			"SELECT b.* FROM BILLS b FORCE INDEX (PRIMARY)" + top,
			"SELECT * FROM BILLS USE INDEX (PRIMARY)" + top,
			`SELECT b.*, 'it\'s' AS a FROM BILLS b WHERE id <> ''` + top,
			"SELECT b.* # it's\n FROM BILLS b WHERE id <> ''" + top,
			"SELECT STRAIGHT_JOIN b.* FROM ITEMS i STRAIGHT_JOIN BILLS b ON i.bill_id = b.id WHERE i.sku = 'x'",
		},
	}[f.dialect]...)
}

func (f tenantSelect) WhatAViewShowsOfOtherTenantsIsLeftOut(t *testing.T) {
	f.needSQL()
	r := f.billing("{name}", "deleted_at", repository.Config{})
	r.insert(r.acme, newBill("1", 10, "x"))
	r.insert(r.zeta, newBill("1", 20, "y"), newBill("2", 30))
	require.NoError(t, r.DeleteAt(r.zeta, "2", 1, nil))
	view := r.mapping.Table + "_view"
	f.exec("CREATE VIEW " + view + " AS SELECT * FROM " + r.mapping.Table)
	t.Cleanup(func() { f.exec("DROP VIEW " + view) })
	found, err := r.Select(r.zeta, sq.Select("*").From(view))
	require.NoError(t, err)
	require.Equal(t, "1 v1 20 [{y 20}]", listBills(found))
}
