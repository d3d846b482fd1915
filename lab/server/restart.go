package server

import (
	"context"
	"syscall"
)

// ShutDown ends the server in good order, as before an upgrade. [Postgres.Restart] may follow.
func (p *Postgres) ShutDown() { p.process.stop(syscall.SIGINT) }

// ShutDown ends the server in good order, as before an upgrade.
func (m *MariaDB) ShutDown() { m.process.stop(syscall.SIGTERM) }

// Crash kills the server and keeps its data.
func (m *MariaDB) Crash() { m.process.stop(syscall.SIGKILL) }

// Restart starts a server that has ended on its old port, and waits for its recovery.
func (m *MariaDB) Restart(ctx context.Context) error {
	old := m.process.cmd
	restarted, err := m.home.start(ctx, m.ping, old.Path, old.Args[1:]...)
	if err == nil {
		m.process = restarted
	}
	return err
}
