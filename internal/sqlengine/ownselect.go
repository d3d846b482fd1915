package sqlengine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	sq "github.com/Masterminds/squirrel"

	"github.com/lockstep/lockstep/repository/storage"
)

// An ownSelect is the caller's own query.
type ownSelect struct {
	text  string
	args  []any
	locks bool
	key   []string // its names for the columns of the key, in a table q
}

var lockingClause = regexp.MustCompile(`(?i)\bFOR\s+(UPDATE|SHARE|NO\s+KEY|KEY)\b`)

// MayLock reports whether a caller's select seems to lock rows.
func MayLock(text string) bool { return lockingClause.MatchString(text) }

// readOwn runs the caller's select, and finds the columns by their names.
func (x *executor) readOwn(ctx context.Context, t *Table, q storage.Query) ([]*storage.Snapshot, error) {
	own, err := x.adapt(ctx, t, q)
	if err != nil {
		return nil, err
	}
	build := func() *Statement { return &Statement{Text: own.text + "\n", Rows: true, Locks: own.locks, Own: true} }
	var s *Statement
	if t.PreparesOwn && x.place.survivesErrors() { // a new column fails a prepared "a.*" once
		s = t.Statement(Shape("o").WithText(own.text), build)
	} else {
		s = t.Finish(build())
	}
	reply, err := x.session.Run(ctx, s, own.args)
	if err != nil {
		return nil, err
	}
	places, err := t.placesIn(reply.Columns)
	if err != nil {
		return nil, err
	}
	for _, place := range places[:t.KeyLen] {
		own.key = append(own.key, "q."+x.engine.dialect.Quote(reply.Columns[place]))
	}
	found, err := t.distinctRows(reply.Rows, places)
	// The rows may have come by way of a view or a function, which nothing has confined.
	found = slices.DeleteFunc(found, func(s *storage.Snapshot) bool {
		return q.Tenant != nil && !storage.Equal(s.Row[0], q.Tenant) || q.SkipDeleted && t.IsDeleted(s)
	})
	if err != nil || len(t.Children) == 0 && !t.RereadsOwn {
		return found, err
	}
	return x.reread(ctx, t, own, found)
}

func (x *executor) adapt(ctx context.Context, t *Table, q storage.Query) (own *ownSelect, err error) {
	query := q.SQL
	switch b := query.(type) {
	case sq.SelectBuilder:
		query = b.PlaceholderFormat(sq.Question)
	case sq.InsertBuilder, sq.UpdateBuilder, sq.DeleteBuilder:
		return nil, errors.New("the query writes, and a select may be sent twice: run it through Querier")
	}
	text, args, err := query.ToSql()
	if err != nil {
		return nil, err
	}
	if q.Tenant != nil || q.SkipDeleted {
		text, args = confine(x.engine.dialect.Lexer(), t, q, text, args)
	}
	own = &ownSelect{locks: MayLock(text)}
	own.text, own.args, err = x.engine.dialect.OwnSelect(ctx, x.session, strings.TrimRight(text, "; \t\r\n"), args)
	return own, err
}

// ReplaceTimes returns a caller's arguments with f's result for each that is a time, in any form.
func ReplaceTimes(args []any, f func(place int, at time.Time) any) []any {
	args = slices.Clone(args)
	for i, arg := range args {
		value, _ := driver.DefaultParameterConverter.ConvertValue(arg)
		if at, isTime := value.(time.Time); isTime {
			args[i] = f(i, at)
		}
	}
	return args
}

func (t *Table) placesIn(given []string) ([]int, error) {
	places := make([]int, len(t.Columns))
	for i, c := range t.Columns {
		named := func(name string) bool { return strings.EqualFold(name, c.Name) }
		if places[i] = slices.IndexFunc(given, named); places[i] < 0 {
			return nil, fmt.Errorf("the query does not give column %s: select all of the table's, as a.* does", c.Name)
		}
		if slices.ContainsFunc(given[places[i]+1:], named) {
			return nil, fmt.Errorf("the query gives column %s twice: select only this table's, as a.* does", c.Name)
		}
	}
	return places, nil
}

func (t *Table) distinctRows(rows []storage.Row, places []int) (found []*storage.Snapshot, err error) {
	seen := make(map[storage.Key]*storage.Snapshot, len(rows))
	for _, given := range rows {
		if given[places[0]] == nil { // an outer join leaves rows with no aggregate in them
			continue
		}
		row := make(storage.Row, len(places))
		for i, place := range places {
			row[i] = given[place]
		}
		s := t.snapshot(row, false)
		switch key := t.Key(s); {
		case seen[key] == nil:
			seen[key], found = s, append(found, s)
		case !t.KeyIsUnique && !t.Same(seen[key], s):
			return nil, t.errTwoRows(key)
		}
	}
	return found, nil
}

// reread loads what a select found, so that each root is as old as its children. One
// that has changed since is loaded by a statement that checks the select again.
func (x *executor) reread(ctx context.Context, t *Table, own *ownSelect, selected []*storage.Snapshot) (found []*storage.Snapshot, err error) {
	keys := t.Keys(selected)
	loaded, err := x.read(ctx, t, storage.Query{Keys: keys})
	if err != nil {
		return nil, err
	}
	byKey, changed := t.ByKey(loaded), []storage.Key{}
	for i, key := range keys {
		if now := byKey[key]; now != nil && !slices.EqualFunc(selected[i].Row, now.Row, sameOrSameTime) {
			changed = append(changed, key)
			delete(byKey, key)
		}
	}
	loaded, err = t.inChunks(storage.Query{Keys: changed}, func(q storage.Query) ([]*storage.Snapshot, error) {
		return x.fetch(ctx, &selection{Table: t, Query: q, withChildren: len(t.Children) > 0, within: own})
	})
	if err != nil {
		return nil, err
	}
	for _, s := range loaded {
		byKey[t.Key(s)] = s
	}
	for _, key := range keys {
		if byKey[key] != nil {
			found = append(found, byKey[key])
		}
	}
	return found, nil
}

// sameOrSameTime allows for a driver that has made a time of some text.
func sameOrSameTime(selected, loaded any) bool {
	if at, isTime := selected.(time.Time); isTime {
		parsed, ok := storage.Time(loaded)
		return ok && parsed.Equal(at.Truncate(time.Microsecond))
	}
	return storage.Equal(selected, loaded)
}
