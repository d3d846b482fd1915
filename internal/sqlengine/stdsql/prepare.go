package stdsql

import (
	"context"
	"database/sql"
	"sync"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// A preparer holds the statements that are prepared on a pool.
type preparer struct {
	on *sql.DB

	mu       sync.Mutex
	prepared map[*sqlengine.Statement]*sql.Stmt
	// wanted holds what transactions had to run unprepared: preparing takes a
	// connection from the pool, and theirs may have been the last.
	wanted map[*sqlengine.Statement]bool
	// refused holds those of them that the server would not prepare outside a transaction,
	// as where SET LOCAL search_path finds the table. They are not tried again.
	refused map[*sqlengine.Statement]bool
	stopped bool
	closing sync.WaitGroup
}

// prepare returns the prepared statement, or nil if s is not to be prepared.
func (p *preparer) prepare(ctx context.Context, s *sqlengine.Statement) (*sql.Stmt, error) {
	p.mu.Lock()
	stmt := p.prepared[s]
	p.mu.Unlock()
	if stmt != nil || !s.IsCached() {
		return stmt, nil
	}
	stmt, err := p.on.PrepareContext(ctx, s.Text)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	first := p.prepared[s]
	kept := first == nil && s.IsCached() && !p.stopped
	if kept {
		if p.prepared == nil {
			p.prepared = map[*sqlengine.Statement]*sql.Stmt{}
		}
		p.prepared[s] = stmt
	}
	p.mu.Unlock()
	if kept {
		return stmt, nil
	}
	_ = stmt.Close()
	return first, nil
}

// preparedOrWanted returns the prepared statement, or else nil, and has it prepared later.
func (p *preparer) preparedOrWanted(s *sqlengine.Statement) *sql.Stmt {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.prepared[s] == nil && !p.refused[s] {
		note(&p.wanted, s)
	}
	return p.prepared[s]
}

// note adds a statement to a set, unless it has been evicted and nothing would take it out again.
func note(set *map[*sqlengine.Statement]bool, s *sqlengine.Statement) {
	if !s.IsCached() {
		return
	}
	if *set == nil {
		*set = map[*sqlengine.Statement]bool{}
	}
	(*set)[s] = true
}

func (p *preparer) prepareWanted(ctx context.Context) {
	p.mu.Lock()
	wanted := p.wanted
	p.wanted = nil
	p.mu.Unlock()
	for s := range wanted {
		// After an error it runs unprepared, and says then what is wrong.
		if _, err := p.prepare(ctx, s); err != nil && ctx.Err() == nil && !sqlengine.IsBroken(err) {
			p.mu.Lock()
			note(&p.refused, s)
			delete(p.wanted, s)
			p.mu.Unlock()
		}
	}
}

// Forget implements sqlengine.Pool.
func (p *preparer) Forget(s *sqlengine.Statement) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forget(s)
}

// forget closes a statement in the background, since that waits for its users.
func (p *preparer) forget(s *sqlengine.Statement) {
	if stmt := p.prepared[s]; stmt != nil {
		p.closing.Go(func() { _ = stmt.Close() })
	}
	delete(p.prepared, s)
	delete(p.wanted, s)
	delete(p.refused, s)
}

func (p *preparer) closeAll() {
	p.mu.Lock()
	p.stopped = true
	for s := range p.prepared {
		p.forget(s)
	}
	p.mu.Unlock()
	p.closing.Wait()
}
