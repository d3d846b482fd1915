package server

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	embedded "github.com/fergusstrange/embedded-postgres"
)

// postgresBinaries finds the folder that holds initdb and postgres: the one in
// LOCKSTEP_POSTGRES_BIN, else an installed one, else a downloaded one.
func postgresBinaries() (string, error) {
	if dir := os.Getenv("LOCKSTEP_POSTGRES_BIN"); dir != "" {
		if !holdsPostgres(dir) {
			return "", fmt.Errorf("LOCKSTEP_POSTGRES_BIN: %s does not hold initdb and postgres", dir)
		}
		return filepath.Abs(dir)
	}
	if initdb, err := exec.LookPath("initdb"); err == nil && holdsPostgres(filepath.Dir(initdb)) {
		return filepath.Dir(initdb), nil
	}
	// Debian keeps the server off the PATH. The last match is the newest.
	dirs, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin")
	for i := len(dirs) - 1; i >= 0; i-- {
		if holdsPostgres(dirs[i]) {
			return dirs[i], nil
		}
	}
	dir, err := downloadPostgres()
	if err != nil {
		return "", fmt.Errorf("no PostgreSQL found (install it, or set LOCKSTEP_POSTGRES_BIN or LOCKSTEP_POSTGRES_DSN): %w", err)
	}
	return dir, nil
}

func holdsPostgres(dir string) bool {
	_, initdbErr := os.Stat(filepath.Join(dir, "initdb"))
	_, postgresErr := os.Stat(filepath.Join(dir, "postgres"))
	return initdbErr == nil && postgresErr == nil
}

// downloadPostgres has embedded-postgres unpack a server into the user's cache,
// which it does only as part of starting one.
func downloadPostgres() (string, error) {
	if os.Geteuid() == 0 {
		return "", errors.New("a downloaded one cannot be run by root")
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "lockstep", "postgres-"+string(embedded.V18))
	bin := filepath.Join(root, "bin")
	if holdsPostgres(bin) {
		return bin, nil
	}
	port, err := freePort()
	if err != nil {
		return "", err
	}
	scratch, err := newHome("download")
	if err != nil {
		return "", err
	}
	db := embedded.NewDatabase(embedded.DefaultConfig().Version(embedded.V18).
		BinariesPath(root).RuntimePath(scratch.dir).Port(uint32(port)).Logger(io.Discard))
	if err = db.Start(); err == nil {
		err = db.Stop()
	}
	return bin, errors.Join(err, scratch.remove())
}
