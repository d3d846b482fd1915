package sqlengine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// A RowWriter is [TxSession.Write] for a dialect that writes one row with each statement.
type RowWriter struct {
	Conn  Conn
	Table *Table
	// InsertRoot inserts a root by [RowWriter.Insert] unless its key is taken.
	InsertRoot func(ctx context.Context, w RowWriter, columns []int, row storage.Row) (inserted bool, err error)
	// Check, unless nil, may refuse a row in which some columns are about to be set.
	Check func(ctx context.Context, w RowWriter, columns []int, row storage.Row) error
	// RecountLock, unless empty, says that an update does not count a row that it leaves
	// as it was. It is the clause with which to look for the row.
	RecountLock string
}

// Write is as in [TxSession].
func (w RowWriter) Write(ctx context.Context, step storage.Step) (missed []int, err error) {
	assigns := step.Assigns()
	var columns []int
	for i := range step.Writes {
		write := &step.Writes[i]
		if i == 0 || step.Op == storage.Update {
			columns = step.Columns(write)
		}
		if w.Check != nil && step.Op != storage.Delete {
			if err := w.Check(ctx, w, columns, write.Next.Row); err != nil {
				return nil, err
			}
		}
		var done bool
		switch {
		case step.Op == storage.Delete:
			done, err = w.delete(ctx, write.Base.Row)
		case step.Op == storage.Update:
			done, err = w.update(ctx, columns, write.Base.Row, write.Next.Row, false)
		case step.Op == storage.Upsert:
			done, err = w.upsert(ctx, columns, write.Next.Row)
		case w.Table.Version > 0 && !assigns:
			done, err = w.InsertRoot(ctx, w, columns, write.Next.Row)
		default:
			done, err = w.Insert(ctx, columns, write.Next.Row, "")
		}
		if err != nil {
			return nil, err
		}
		if !done {
			missed = append(missed, i)
		}
	}
	return missed, nil
}

// Insert runs an INSERT that ends in a clause, and reports whether it wrote. If the
// row's id is nil, it puts in the one that the database chose.
func (w RowWriter) Insert(ctx context.Context, columns []int, row storage.Row, clause string) (bool, error) {
	t, id := w.Table, w.Table.KeyLen-1
	assigns := t.Serial && row[id] == nil
	s := t.Statement(Shape("i").WithText(clause).With(columns...), func() *Statement {
		var p Params
		names, params := make([]string, len(columns)), make([]string, len(columns))
		for i, column := range columns {
			names[i], params[i] = t.Quoted[column], t.Types[column].Param(&p)
		}
		text := fmt.Sprintf("%s INTO %s (%s) VALUES (%s)%s", t.InsertVerb, t.QuotedName, strings.Join(names, ", "), strings.Join(params, ", "), clause)
		if assigns {
			text += " RETURNING " + t.Quoted[id]
		}
		return &Statement{Text: text, Writes: true, Rows: assigns}
	})
	reply, err := w.Conn.Run(ctx, s, t.args(columns, row))
	if err == nil && assigns && reply.Affected > 0 {
		row[id] = t.FromDriver(id, reply.Rows[0][0])
	}
	return reply.Affected > 0, err
}

// update sets some columns of the row with a key. With raise it also adds the row's version to the stored one.
func (w RowWriter) update(ctx context.Context, columns []int, key, row storage.Row, raise bool) (bool, error) {
	t := w.Table
	s := t.Statement(Shape("u").WithFlags(raise).With(columns...), func() *Statement {
		var p Params
		var set []string
		for _, column := range columns {
			set = append(set, t.Quoted[column]+" = "+t.Types[column].Param(&p))
		}
		if version := t.Quoted[t.Version]; raise {
			set = append(set, version+" = "+version+" + "+t.Types[t.Version].Param(&p))
		}
		return &Statement{Text: t.UpdateVerb + " " + t.QuotedName + " SET " + strings.Join(set, ", ") + " WHERE " + t.HasKey(&p), Writes: true}
	})
	args := t.args(columns, row)
	if raise {
		args = append(args, row[t.Version])
	}
	done, err := w.change(ctx, s, args, key)
	if err == nil && !done && !raise && w.RecountLock != "" {
		return w.Exists(ctx, key)
	}
	return done, err
}

func (w RowWriter) delete(ctx context.Context, key storage.Row) (bool, error) {
	t := w.Table
	return w.change(ctx, t.Statement(Shape("d"), func() *Statement {
		return &Statement{Text: "DELETE FROM " + t.QuotedName + " WHERE " + t.HasKey(&Params{}), Writes: true}
	}), nil, key)
}

func (w RowWriter) change(ctx context.Context, s *Statement, args []any, key storage.Row) (bool, error) {
	reply, err := w.Conn.Run(ctx, s, w.Table.KeyArgs(args, key))
	if err == nil && reply.Affected > 1 {
		err = w.Table.errTwoRows(storage.KeyOf(key[:w.Table.KeyLen]...))
	}
	return reply.Affected > 0, err
}

func (w RowWriter) upsert(ctx context.Context, columns []int, row storage.Row) (bool, error) {
	t := w.Table
	writable := slices.DeleteFunc(slices.Clone(columns), func(column int) bool {
		return t.Columns[column].Access != storage.Writable || column == t.Version
	})
	done, err := w.update(ctx, writable, row, row, true)
	if err == nil && !done {
		done, err = w.InsertRoot(ctx, w, columns, row)
	}
	if err == nil && !done { // another writer inserted it first
		done, err = w.update(ctx, writable, row, row, true)
	}
	return done, err
}

// Exists reports whether a row has this one's very key.
func (w RowWriter) Exists(ctx context.Context, row storage.Row) (bool, error) {
	t := w.Table
	reply, err := w.Conn.Run(ctx, t.Statement(Shape("e"), func() *Statement {
		return &Statement{Text: "SELECT 1 FROM " + t.QuotedName + " WHERE " + t.HasKey(&Params{}) + " " + w.RecountLock, Rows: true}
	}), t.KeyArgs(nil, row))
	return len(reply.Rows) > 0, err
}

func (t *Table) args(columns []int, row storage.Row) []any {
	args := make([]any, len(columns))
	for i, column := range columns {
		args[i] = t.Types[column].Arg(row[column])
	}
	return args
}

// HasKey returns the condition that a row has the very key that [Table.KeyArgs] appends.
func (t *Table) HasKey(p *Params) string {
	var terms []string
	for i, typ := range t.Types[:t.KeyLen] {
		terms = append(terms, typ.In(p, t.Quoted[i], 1))
		if exactly := typ.Exactly(t.Quoted[i], func() string { return typ.Param(p) }); exactly != "" {
			terms = append(terms, exactly)
		}
	}
	return strings.Join(terms, " AND ")
}

// KeyArgs appends the arguments of [Table.HasKey].
func (t *Table) KeyArgs(args []any, row storage.Row) []any {
	for i, typ := range t.Types[:t.KeyLen] {
		args = typ.InArgs(args, row[i:i+1])
		typ.Exactly("", func() string {
			args = append(args, typ.Arg(row[i]))
			return ""
		})
	}
	return args
}
