package server

import (
	"context"
	"errors"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// FindPostgres returns an error if there is no PostgreSQL to start.
func FindPostgres() error {
	_, err := postgresBinaries()
	return err
}

// Crash ends the server with no checkpoint. What it had not handed to the kernel
// is lost, and [Postgres.Restart] has to recover from the log.
func (p *Postgres) Crash() { p.process.stop(syscall.SIGQUIT) }

// Restart starts a crashed server on its old port, and waits for its recovery.
func (p *Postgres) Restart(ctx context.Context) error { return p.start(ctx) }

// CrashBackend kills a backend that it opens for the purpose. The postmaster lives
// on, ends every other backend and recovers from the log, which this waits for.
func (p *Postgres) CrashBackend(ctx context.Context) error {
	victim, err := pgconn.Connect(ctx, p.DSN())
	if err != nil {
		return err
	}
	defer victim.Close(ctx)
	witness, err := pgconn.Connect(ctx, p.DSN())
	if err != nil {
		return err
	}
	defer witness.Close(ctx)
	if err := syscall.Kill(int(victim.PID()), syscall.SIGKILL); err != nil {
		return err
	}
	if witness.Exec(ctx, "SELECT pg_sleep(30)").Close() == nil {
		return errors.New("the postmaster did not notice that a backend was killed")
	}
	return p.process.await(ctx, p.ping)
}

// StartStandby restarts the server, to copy it while it is down, and starts the
// copy as its standby. Replication is synchronous once the primary's
// synchronous_standby_names is '*'.
func (p *Postgres) StartStandby(ctx context.Context) (*Postgres, error) {
	standby, err := newPostgres(PostgresConfig{Settings: p.settings})
	if err != nil {
		return nil, err
	}
	standby.settings["primary_conninfo"] = p.DSN()
	p.process.stop(syscall.SIGINT)
	err = errors.Join(standby.home.run(ctx, "cp", "-Rp", p.data(), standby.data()), p.start(ctx))
	if err == nil {
		err = standby.home.run(ctx, "touch", filepath.Join(standby.data(), "standby.signal"))
	}
	if err == nil {
		err = standby.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, standby.home.remove())
	}
	return standby, nil
}

// Promote makes a standby a primary, and waits up to a minute until it takes writes.
func (p *Postgres) Promote(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.DSN())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, "DO 'BEGIN ASSERT pg_promote(); END'").Close()
}
