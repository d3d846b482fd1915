package main

import (
	"context"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/lockstep/lockstep/repository"
)

// pgxShape is hand-written pgx for a flat table of any shape. Its SQL is built
// once, and reflection stands in for a typed list of fields, at a few
// nanoseconds a column.
type pgxShape[T any] struct {
	pgxPeer
	shape[T]
	selectSQL, updateSQL string
}

type shapeRow[T any] struct {
	id      any
	version int64
	state   T // all but its first field, the Root
}

func newPgxShape[T any](p pgxPeer, sh shape[T]) pgxShape[T] {
	var columns, assignments []string
	for field := range reflect.TypeFor[T]().Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("db"), ","); name != "" {
			columns = append(columns, name)
			assignments = append(assignments, fmt.Sprintf("%s = $%d", name, len(columns)+2))
		}
	}
	return pgxShape[T]{
		p, sh,
		fmt.Sprintf("SELECT lock_version, %s FROM %s WHERE id = $1", strings.Join(columns, ", "), sh.mapping.Table),
		fmt.Sprintf("UPDATE %s SET lock_version = lock_version + 1, %s WHERE id = $1 AND lock_version = $2", sh.mapping.Table, strings.Join(assignments, ", ")),
	}
}

// fields lists the id, the version and the columns, as values or as pointers.
func (r *shapeRow[T]) fields(pointers bool) []any {
	state := reflect.ValueOf(&r.state).Elem()
	fields := append(make([]any, 0, 1+state.NumField()), r.id, r.version)
	if pointers {
		fields[1] = &r.version
	}
	for i := 1; i < state.NumField(); i++ {
		field := state.Field(i)
		if pointers {
			field = field.Addr()
		}
		fields = append(fields, field.Interface())
	}
	return fields
}

func (p pgxShape[T]) loadAndChange(ctx context.Context, id string) (r *shapeRow[T], err error) {
	r = &shapeRow[T]{id: id}
	if p.mapping.Key == repository.IntegerKey {
		if r.id, err = strconv.ParseInt(id, 10, 64); err != nil {
			return nil, err
		}
	}
	err = p.db.QueryRow(ctx, p.selectSQL, r.id).Scan(r.fields(true)[1:]...)
	*p.balance(&r.state)++
	return r, err
}

func (p pgxShape[T]) update(ctx context.Context, c *call) error {
	r, err := p.loadAndChange(ctx, c.ids[0])
	if err != nil {
		return err
	}
	return p.exec(ctx, 1, p.updateSQL, r.fields(false)...)
}

func (p pgxShape[T]) batchUpdate(ctx context.Context, c *call) error {
	rows := make([]*shapeRow[T], len(c.ids))
	if err := c.untimed(func() (err error) {
		for i := 0; i < len(rows) && err == nil; i++ {
			rows[i], err = p.loadAndChange(ctx, c.ids[i])
		}
		return err
	}); err != nil {
		return err
	}
	var batch pgx.Batch
	for _, r := range rows {
		batch.Queue(p.updateSQL, r.fields(false)...)
	}
	return pgx.BeginFunc(ctx, p.db, func(tx pgx.Tx) error { return pgxPeer{tx}.pipeline(ctx, &batch) })
}
