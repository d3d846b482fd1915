package postgres

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/lockstep/lockstep/internal/sqlengine"
	"github.com/lockstep/lockstep/repository/storage"
)

// tableDetails is what only this dialect needs to know of a table.
type tableDetails struct {
	policies bool
	// rules run further statements, which WITH does not allow.
	rules bool
	// columnTriggers fire only if their columns are set.
	columnTriggers bool
	// adopted says that it has the trigger of migrations.Adopt, which leaves a save alone.
	adopted bool
	// foreign says that some of its rows are on another server.
	foreign bool
	// partitioned tables cannot return the stamp of a row that is inserted.
	partitioned bool
	// identifiesTx says that the server lets the role ask for [transactionID] in a write.
	identifiesTx bool
	// missed is when a write last missed its guard.
	missed atomic.Pointer[time.Time]
}

func (d *tableDetails) isContended() bool {
	missed := d.missed.Load()
	return missed != nil && time.Since(*missed) < time.Second
}

func details(t *sqlengine.Table) *tableDetails { return t.Private.(*tableDetails) }

// Describe implements sqlengine.Dialect.
func (d *Dialect) Describe(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	t.Private, t.Returns, t.PreparesOwn = &tableDetails{}, true, true
	// pgx would otherwise reuse what it had prepared for the same text before the table was altered.
	t.Suffix = " /* " + strconv.FormatInt(t.ID, 10) + " */"
	t.LockOrder = func(column int, expr string) string {
		if typeOf(t, column).cast == "uuid" || t.Columns[column].Kind == storage.IntKind && !typeOf(t, column).isText {
			return expr
		}
		return expr + `::text COLLATE "C"`
	}
	for _, part := range []func(context.Context, sqlengine.Conn, *sqlengine.Table) error{describeColumns, describeKeys, describeRelation} {
		if err := part(ctx, conn, t); err != nil || len(t.Live.Columns) == 0 {
			return err
		}
	}
	return nil
}

// columnsSQL takes each domain down to its base type.
const columnsSQL = `SELECT a.attname::text, NOT a.attnotnull, a.atthasdef OR a.attidentity <> '', format_type(b.oid, NULL),
	format_type(b.oid, -1), b.mod, format_type(NULLIF(b.typelem, 0), -1),
	b.typcategory NOT IN ('A', 'C') AND b.typdelim = ',' AND b.typarray <> 0,
	has_schema_privilege(b.typnamespace, 'USAGE'), b.typcategory = 'S', c.collisdeterministic IS FALSE, a.attidentity = 'a', b.typtype = 'e'
FROM pg_catalog.pg_attribute a
LEFT JOIN pg_catalog.pg_collation c ON c.oid = a.attcollation
CROSS JOIN LATERAL (
	WITH RECURSIVE d(id, mod) AS (
		SELECT a.atttypid, a.atttypmod
		UNION ALL SELECT t.typbasetype, t.typtypmod FROM d JOIN pg_catalog.pg_type t ON t.oid = d.id AND t.typtype = 'd')
	SELECT t.*, d.mod FROM d JOIN pg_catalog.pg_type t ON t.oid = d.id AND t.typtype <> 'd') b
WHERE a.attrelid = to_regclass($1::text) AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum`

func describeColumns(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	rows, err := sqlengine.Query(ctx, conn, columnsSQL, t.QuotedName)
	for _, row := range rows {
		live := storage.LiveColumn{Name: storage.Text(row[0]), Nullable: row[1] == true, Filled: row[2] == true, Type: storage.Text(row[3])}
		t.Live.Columns = append(t.Live.Columns, live)
		if column := t.Mapped(live.Name); column >= 0 {
			modifier, _ := storage.Int(row[5])
			t.Types[column] = newType(t, column, catalogType{
				name: storage.Text(row[4]), modifier: modifier, element: storage.Text(row[6]), nullable: live.Nullable, scalar: row[7] == true,
				nameable: row[8] == true, isText: row[9] == true, looseCollation: row[10] == true, identityAlways: row[11] == true,
				isEnum: row[12] == true,
			})
		}
	}
	return err
}

const keysSQL = `SELECT c.relname::text, a.attname::text, NOT i.indimmediate,
	CASE WHEN k.attnum = 0 THEN pg_get_indexdef(i.indexrelid, k.n::int, false) END, pg_get_expr(i.indpred, i.indrelid),
	t.typname = 'citext' OR l.collisdeterministic IS FALSE
FROM pg_catalog.pg_index i JOIN pg_catalog.pg_class c ON c.oid = i.indexrelid
CROSS JOIN unnest(i.indkey) WITH ORDINALITY AS k(attnum, n)
LEFT JOIN pg_catalog.pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = k.attnum
LEFT JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
LEFT JOIN pg_catalog.pg_collation l ON l.oid = i.indcollation[k.n::int - 1]
WHERE i.indrelid = to_regclass($1::text) AND i.indisunique AND i.indisvalid AND k.n <= i.indnkeyatts
ORDER BY 1, k.n`

func describeKeys(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	rows, err := sqlengine.Query(ctx, conn, keysSQL, t.QuotedName)
	parts := make([]sqlengine.KeyPart, len(rows))
	for i, row := range rows {
		parts[i] = sqlengine.KeyPart{
			Key: storage.Text(row[0]), Column: storage.Text(row[1]), Deferrable: row[2] == true,
			Expression: storage.Text(row[3]), Where: storage.Text(row[4]), Caseless: row[5] == true,
		}
	}
	t.SetKeys(parts)
	return err
}

// relationSQL gives a row for the table and one for the server, and others for what is special
// about the relations that a write to it reaches: its partitions, or what a view shows.
const relationSQL = `WITH RECURSIVE reached(id) AS (
	SELECT to_regclass($1::text)::oid
	UNION SELECT next.id FROM reached, LATERAL (
		SELECT inhrelid FROM pg_catalog.pg_inherits WHERE inhparent = reached.id
		UNION SELECT d.refobjid FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_depend d ON d.objid = r.oid
		WHERE r.ev_class = reached.id AND r.ev_type = '1'
			AND d.classid = 'pg_catalog.pg_rewrite'::regclass AND d.refclassid = 'pg_catalog.pg_class'::regclass) next(id))
SELECT 'table', ascii(relkind::text), relhassubclass, has_table_privilege(oid, 'SELECT') FROM pg_catalog.pg_class WHERE oid = to_regclass($1::text)
UNION ALL SELECT 'no heap', 0, relkind = 'f', false FROM pg_catalog.pg_class JOIN reached ON id = oid
	WHERE relkind = 'f' OR relkind = 'r' AND relam <> (SELECT oid FROM pg_catalog.pg_am WHERE amname = 'heap')
UNION ALL SELECT 'server', 0, EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname = 'citus'), count(DISTINCT proname) = 3 FROM pg_catalog.pg_proc
	WHERE proname IN ('txid_current', 'pg_postmaster_start_time', 'pg_stat_get_bgwriter_stat_reset_time') AND has_function_privilege(oid, 'EXECUTE')
UNION ALL SELECT 'policy', 0, false, false FROM pg_catalog.pg_class JOIN reached ON id = oid WHERE relrowsecurity
UNION ALL SELECT 'trigger', t.tgtype, t.tgattr::text <> '', p.prosrc LIKE 'BEGIN NEW."%" := OLD."%" + 1; RETURN NEW; END' AND t.tgqual IS NOT NULL
	FROM pg_catalog.pg_trigger t JOIN reached ON id = t.tgrelid JOIN pg_catalog.pg_proc p ON p.oid = t.tgfoid
	WHERE NOT t.tgisinternal AND t.tgenabled <> 'D'
UNION ALL SELECT 'rule', ev_type::text::int, is_instead, false FROM pg_catalog.pg_rewrite JOIN reached ON id = ev_class WHERE ev_type <> '1'`

// The bits of pg_trigger.tgtype, and the values of pg_rewrite.ev_type.
const (
	triggerBefore  = 1 << 1
	triggerInstead = 1 << 6
)

var (
	triggerOps = map[int64]storage.Op{1 << 2: storage.Insert, 1 << 3: storage.Delete, 1 << 4: storage.Update}
	ruleOps    = map[int64]storage.Op{2: storage.Update, 3: storage.Insert, 4: storage.Delete}
)

func describeRelation(ctx context.Context, conn sqlengine.Conn, t *sqlengine.Table) error {
	rows, err := sqlengine.Query(ctx, conn, relationSQL, t.QuotedName)
	d := details(t)
	var replaced []storage.Op
	var noStamps bool
	for _, row := range rows {
		number, _ := storage.Int(row[1])
		switch first, second := row[2] == true, row[3] == true; storage.Text(row[0]) {
		case "table":
			describeKind(t, byte(number), first, second)
		case "no heap":
			noStamps, d.foreign = true, d.foreign || first
		case "server": // Citus keeps rows on other servers, and refuses txid_current() in RETURNING
			noStamps, d.identifiesTx = noStamps || first, second && !first
		case "policy":
			d.policies = true
		case "trigger":
			if second {
				d.adopted = true
			} else {
				d.columnTriggers = d.columnTriggers || first
				replaced = append(replaced, describeTrigger(t, number)...)
			}
		case "rule":
			if d.rules, t.After = true, t.After|sqlengine.OpsOf(ruleOps[number]); first {
				replaced = append(replaced, ruleOps[number])
			}
		}
	}
	if noStamps {
		t.Stamp = nil
	}
	if d.foreign {
		t.Live.IsView, t.HidesDuplicates, t.IsForeign = true, true, true
		t.Refuse("a foreign table takes no ON CONFLICT DO UPDATE", "use UpdateOrCreate in place of ForceUpsert", storage.Upsert)
	}
	if len(replaced) > 0 {
		t.Refuse("an INSTEAD OF trigger or a DO INSTEAD rule takes the place of its writes, and with them of the guard",
			"map the table that holds the rows", replaced...)
	}
	return err
}

func describeKind(t *sqlengine.Table, kind byte, hasSubtables, showsSystemColumns bool) {
	const ordinary, partitioned = 'r', 'p'
	t.Live.IsView = kind != ordinary && kind != partitioned
	t.KeyIsUnique = t.HasUniqueKey() && (kind == partitioned || !hasSubtables)
	details(t).partitioned = kind == partitioned
	if showsSystemColumns && (kind == partitioned || kind == ordinary && !hasSubtables) {
		t.Stamp = stamp
	}
}

// describeTrigger returns the writes that the trigger takes the place of.
func describeTrigger(t *sqlengine.Table, bits int64) (replaced []storage.Op) {
	for bit, op := range triggerOps {
		switch {
		case bits&bit == 0:
		case bits&triggerInstead != 0:
			replaced = append(replaced, op)
		case bits&triggerBefore != 0:
			t.Before |= sqlengine.OpsOf(op)
		default:
			t.After |= sqlengine.OpsOf(op)
		}
	}
	return replaced
}

// stamp is a hash of where a row lies and which transaction put it there, both of
// which an update changes. xmin alone would miss a second update by one transaction.
// It has 48 bits, so that the stamps of an aggregate's rows can be added up.
func stamp(alias string) string {
	return "(hashtidextended(" + alias + ".ctid, " + alias + ".xmin::text::bigint # (pg_relation_filenode(" + alias + ".tableoid)::bigint << 32)) >> 16)"
}
