package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresConfig tunes a server. The zero value suits tests.
type PostgresConfig struct {
	// Durable keeps fsync, synchronous_commit and full_page_writes on, as
	// benchmarks and crash tests need. By default they are off.
	Durable bool
	// Settings are further postgresql.conf settings, and win over the defaults.
	Settings map[string]string
}

// Postgres is a running PostgreSQL whose superuser "postgres" needs no password.
type Postgres struct {
	bin      string
	home     *home
	port     int
	settings map[string]string
	process  *process
}

// StartPostgres makes an empty cluster and starts it. ctx bounds only the
// start; the server runs until [Postgres.Stop].
func StartPostgres(ctx context.Context, cfg PostgresConfig) (*Postgres, error) {
	p, err := newPostgres(cfg)
	if err != nil {
		return nil, err
	}
	err = p.home.run(ctx, p.tool("initdb"), "--pgdata", p.data(), "--username=postgres",
		"--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
	if err == nil {
		err = p.start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, p.home.remove())
	}
	return p, nil
}

// newPostgres settles where and how a server will run. It has no data yet.
func newPostgres(cfg PostgresConfig) (p *Postgres, err error) {
	p = &Postgres{settings: map[string]string{
		"listen_addresses":        host,
		"unix_socket_directories": "",
		"max_connections":         "300",
		"timezone":                "UTC",
	}}
	if !cfg.Durable {
		maps.Copy(p.settings, map[string]string{"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"})
	}
	maps.Copy(p.settings, cfg.Settings)
	if p.bin, err = postgresBinaries(); err != nil {
		return nil, err
	}
	if p.port, err = freePort(); err != nil {
		return nil, err
	}
	if p.home, err = newHome("postgres"); err != nil {
		return nil, err
	}
	return p, nil
}

// start runs the server on whatever its data folder holds.
func (p *Postgres) start(ctx context.Context) (err error) {
	args := []string{"-D", p.data(), "-p", strconv.Itoa(p.port)}
	for name, value := range p.settings {
		args = append(args, "-c", name+"="+value)
	}
	p.process, err = p.home.start(ctx, p.ping, p.tool("postgres"), args...)
	return err
}

func (p *Postgres) ping(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, p.DSN())
	if err != nil {
		return err
	}
	return conn.Close(ctx)
}

func (p *Postgres) tool(name string) string { return filepath.Join(p.bin, name) }

func (p *Postgres) data() string { return p.home.path("data") }

// Addr is the server's host and port.
func (p *Postgres) Addr() string { return net.JoinHostPort(host, strconv.Itoa(p.port)) }

// DSN is a URL that lib/pq and pgx both accept.
func (p *Postgres) DSN() string {
	return fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=disable", p.Addr())
}

// Stop ends the server at once and deletes its data. It may be called again.
func (p *Postgres) Stop() error {
	if p.process != nil {
		p.process.stop(syscall.SIGQUIT)
	}
	return p.home.remove()
}
