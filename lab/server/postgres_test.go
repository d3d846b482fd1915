package server

import (
	"net"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func needsServer(t *testing.T) {
	if os.Getenv("LOCKSTEP_REQUIRE_DB") == "" {
		t.Skip("starts a PostgreSQL: run make test")
	}
}

func TestServerHasItsSettingsAndLeavesNothingBehind(t *testing.T) {
	needsServer(t)
	for durable, fsync := range map[bool]string{true: "on", false: "off"} {
		p, err := StartPostgres(t.Context(), PostgresConfig{Durable: durable, Settings: map[string]string{"work_mem": "7MB"}})
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, p.Stop()) })

		conn, err := pgx.Connect(t.Context(), p.DSN())
		require.NoError(t, err)
		for name, want := range map[string]string{"fsync": fsync, "synchronous_commit": fsync, "work_mem": "7MB", "listen_addresses": "127.0.0.1"} {
			var got string
			require.NoError(t, conn.QueryRow(t.Context(), "SHOW "+name).Scan(&got))
			require.Equal(t, want, got, name)
		}

		require.NoError(t, p.Stop())
		require.NoDirExists(t, p.home.dir)
		_, err = net.Dial("tcp", p.Addr())
		require.Error(t, err)
	}
}

func TestFailedStartShowsTheServersComplaint(t *testing.T) {
	needsServer(t)
	_, err := StartPostgres(t.Context(), PostgresConfig{Settings: map[string]string{"no_such_setting": "1"}})
	require.ErrorContains(t, err, "no_such_setting")
}

func TestFolderWithoutBinariesIsNamed(t *testing.T) {
	t.Setenv("LOCKSTEP_POSTGRES_BIN", t.TempDir())
	_, err := StartPostgres(t.Context(), PostgresConfig{})
	require.ErrorContains(t, err, "LOCKSTEP_POSTGRES_BIN")
}
