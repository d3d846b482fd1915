package sqlengine

import (
	"encoding/binary"
	"runtime"
	"sync"
)

// maxStatements bounds those that a table keeps, and so has prepared on each connection.
const maxStatements = 64

// A Shape is all that the text of one of a table's statements depends on.
type Shape []byte

// With appends some numbers.
func (s Shape) With(numbers ...int) Shape {
	for _, n := range numbers {
		s = binary.AppendVarint(s, int64(n))
	}
	return s
}

// WithFlags appends up to eight flags.
func (s Shape) WithFlags(flags ...bool) Shape {
	var packed byte
	for i, flag := range flags {
		if flag {
			packed |= 1 << i
		}
	}
	return append(s, packed)
}

// WithText appends some text.
func (s Shape) WithText(text string) Shape { return append(s.With(len(text)), text...) }

// A statementCache evicts the statement that was used longest ago.
type statementCache struct {
	pool Pool

	mu      sync.Mutex
	entries map[string]*cacheEntry
	clock   uint64
	closed  bool
}

type cacheEntry struct {
	*Statement
	used uint64
}

// open gives the table an empty cache. A repository does not say when it is dropped, so
// the statements are freed when the table is collected.
func (t *Table) open(pool Pool) {
	t.statements.pool, t.statements.entries = pool, map[string]*cacheEntry{}
	runtime.AddCleanup(t, func(entries map[string]*cacheEntry) {
		for _, entry := range entries {
			entry.free(pool)
		}
	}, t.statements.entries)
}

// Statement returns the statement of a shape, which build makes if it is not cached.
func (t *Table) Statement(shape Shape, build func() *Statement) *Statement {
	c := &t.statements
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clock++
	if entry := c.entries[string(shape)]; entry != nil {
		entry.used = c.clock
		return entry.Statement
	}
	s := t.Finish(build())
	if c.closed {
		return s
	}
	if len(c.entries) >= maxStatements {
		c.evictOldest()
	}
	s.cached.Store(!t.NoPrepare)
	c.entries[string(shape)] = &cacheEntry{s, c.clock}
	return s
}

// Finish adds the table's prefix and suffix to a statement.
func (t *Table) Finish(s *Statement) *Statement {
	if s.Writes {
		s.Text = t.WritePrefix + s.Text
	}
	s.Text += t.Suffix
	return s
}

func (c *statementCache) evictOldest() {
	var oldest string
	for shape, entry := range c.entries {
		if oldest == "" || entry.used < c.entries[oldest].used {
			oldest = shape
		}
	}
	c.evict(oldest)
}

func (c *statementCache) evict(shape string) {
	c.entries[shape].free(c.pool)
	delete(c.entries, shape)
}

func (e *cacheEntry) free(pool Pool) {
	e.cached.Store(false)
	pool.Forget(e.Statement)
}

// close frees the statements of a description that has been replaced.
func (t *Table) close() {
	for _, child := range t.ChildTables {
		child.close()
	}
	c := &t.statements
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	for shape := range c.entries {
		c.evict(shape)
	}
}
