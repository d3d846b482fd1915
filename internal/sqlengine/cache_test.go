package sqlengine

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// A forgetter notes the statements that it is told to free.
type forgetter struct {
	Pool
	forgotten []*Statement
}

func (f *forgetter) Forget(s *Statement) { f.forgotten = append(f.forgotten, s) }

func tableOn(t *testing.T, pool Pool) *Table {
	table := &Table{}
	table.open(pool)
	t.Cleanup(table.close) // which keeps it from being collected until then
	return table
}

func numbered(t *Table, n int) *Statement {
	return t.Statement(Shape{}.With(n), func() *Statement { return &Statement{Text: strconv.Itoa(n)} })
}

func TestAFullCacheFreesTheStatementThatWasUsedLongestAgo(t *testing.T) {
	pool := &forgetter{}
	table := tableOn(t, pool)
	first, second := numbered(table, 0), numbered(table, 1)
	oldest := numbered(table, 2)
	for n := range maxStatements {
		if n != 2 {
			numbered(table, n)
		}
	}
	require.Empty(t, pool.forgotten)

	numbered(table, maxStatements)
	require.Equal(t, []*Statement{oldest}, pool.forgotten)
	require.False(t, oldest.IsCached())
	require.True(t, first.IsCached())
	require.Same(t, second, numbered(table, 1))
	require.NotSame(t, oldest, numbered(table, 2))
}

func TestATableThatWasReplacedFreesItsStatementsAndCachesNoMore(t *testing.T) {
	pool := &forgetter{}
	table, child := tableOn(t, pool), tableOn(t, pool)
	table.ChildTables = []*Table{child}
	held := []*Statement{numbered(table, 0), numbered(child, 1)}
	table.close()
	require.ElementsMatch(t, held, pool.forgotten)
	require.False(t, numbered(table, 0).IsCached())
}

func TestAStatementIsAsItsTableWantsIt(t *testing.T) {
	table := tableOn(t, &forgetter{})
	table.WritePrefix, table.Suffix, table.NoPrepare = "write ", ";", true
	require.Equal(t, "0;", numbered(table, 0).Text)
	require.Equal(t, "0;", numbered(table, 0).Text, "the second time")
	require.False(t, numbered(table, 0).IsCached())
	require.Equal(t, "write 1;", table.Finish(&Statement{Text: "1", Writes: true}).Text)
}

func TestThePartsOfAShapeDoNotRunTogether(t *testing.T) {
	require.NotEqual(t, Shape{}.WithText("a").WithText("b"), Shape{}.WithText("ab").WithText(""))
	require.NotEqual(t, Shape{}.With(1, 11), Shape{}.With(11, 1))
	require.NotEqual(t, Shape{}.With(256), Shape{}.With(0))
	require.NotEqual(t, Shape{}.WithFlags(true, false), Shape{}.WithFlags(false, true))
}
