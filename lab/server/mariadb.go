package server

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"syscall"

	_ "github.com/go-sql-driver/mysql" // registers "mysql"
)

// ErrNotInstalled says that a server's program is missing.
var ErrNotInstalled = errors.New("not installed")

// MariaDB is a running MariaDB whose user "root" needs no password. It has the
// defaults of Debian's package, a case-insensitive collation among them.
type MariaDB struct {
	home    *home
	port    int
	process *process
}

// StartMariaDB makes an empty server and starts it with the options, which are
// mariadbd's. ctx bounds only the start; the server runs until [MariaDB.Stop].
func StartMariaDB(ctx context.Context, options ...string) (*MariaDB, error) {
	daemon, err := installed("mariadb-server", "mariadbd", "/usr/sbin/mariadbd")
	if err != nil {
		return nil, err
	}
	install, err := installed("mariadb-server", "mariadb-install-db")
	if err != nil {
		return nil, err
	}
	m := &MariaDB{}
	if m.port, err = freePort(); err != nil {
		return nil, err
	}
	if m.home, err = newHome("mariadb"); err != nil {
		return nil, err
	}
	common := []string{
		"--no-defaults", "--datadir=" + m.home.path("data"), "--tmpdir=" + m.home.dir,
		"--innodb-log-file-size=32M", "--innodb-flush-log-at-trx-commit=0", "--debug-no-sync",
	}
	err = m.home.run(ctx, install, append(common, "--auth-root-authentication-method=normal", "--skip-test-db")...)
	if err == nil {
		m.process, err = m.home.start(ctx, m.ping, daemon, append(append(common,
			"--bind-address="+host, "--port="+strconv.Itoa(m.port), "--socket="+m.home.path("socket"),
			"--skip-name-resolve", "--max-connections=300", "--character-set-server=utf8mb4"), options...)...)
	}
	if err != nil {
		return nil, errors.Join(err, m.home.remove())
	}
	return m, nil
}

// installed returns the first of a program's names or paths that can be run.
func installed(debianPackage string, names ...string) (string, error) {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is %w: Debian has it in %s", names[0], ErrNotInstalled, debianPackage)
}

// ping reads a table, which a cluster's node refuses until it has caught up.
func (m *MariaDB) ping(ctx context.Context) error {
	db, err := sql.Open("mysql", m.DSN())
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, "SELECT 1 FROM mysql.db")
	return err
}

// Addr is the server's host and port.
func (m *MariaDB) Addr() string { return net.JoinHostPort(host, strconv.Itoa(m.port)) }

// DSN is in the form of go-sql-driver/mysql, and names no database.
func (m *MariaDB) DSN() string { return "root@tcp(" + m.Addr() + ")/" }

// Stop kills the server, as a crash would, and deletes its data. It may be called again.
func (m *MariaDB) Stop() error {
	m.process.stop(syscall.SIGKILL)
	return m.home.remove()
}
