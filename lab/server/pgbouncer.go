package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer is a running pooler in transaction mode.
type PgBouncer struct {
	home    *home
	port    int
	process *process
}

// FindPgBouncer returns the program's path. Debian keeps it off a user's PATH.
func FindPgBouncer() (string, error) {
	if path, err := exec.LookPath("pgbouncer"); err == nil {
		return path, nil
	}
	return exec.LookPath("/usr/sbin/pgbouncer")
}

// Taking the server connections in turn gives even a lone client another one for
// each transaction.
const pgBouncerConfig = `[databases]
postgres = host=%[1]s port=%[2]d user=%[3]s
[pgbouncer]
listen_addr = %[1]s
listen_port = %[4]d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = %[5]d
max_client_conn = 500
server_round_robin = 1
ignore_startup_parameters = extra_float_digits
log_connections = 0
log_disconnections = 0
`

// StartPgBouncer starts a pooler whose clients share so many connections to the
// server, all as one role. ctx bounds only the start.
func (p *Postgres) StartPgBouncer(ctx context.Context, role string, connections int) (*PgBouncer, error) {
	program, err := FindPgBouncer()
	if err != nil {
		return nil, err
	}
	b := &PgBouncer{}
	if b.port, err = freePort(); err != nil {
		return nil, err
	}
	if b.home, err = newHome("pgbouncer"); err != nil {
		return nil, err
	}
	config := b.home.path("pgbouncer.ini")
	err = os.WriteFile(config, fmt.Appendf(nil, pgBouncerConfig, host, p.port, role, b.port, connections), 0o644)
	if err == nil {
		b.process, err = b.home.start(ctx, b.ping, program, config)
	}
	if err != nil {
		return nil, errors.Join(err, b.home.remove())
	}
	return b, nil
}

func (b *PgBouncer) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=disable", b.Addr()))
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

// Addr is the pooler's host and port.
func (b *PgBouncer) Addr() string { return net.JoinHostPort(host, strconv.Itoa(b.port)) }

// Stop ends the pooler at once.
func (b *PgBouncer) Stop() error {
	b.process.stop(syscall.SIGKILL)
	return b.home.remove()
}
