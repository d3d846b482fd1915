// Httpapi serves pages that several people edit, without letting one overwrite
// another. README.md walks through it with curl, and api.go has the handlers.
//
//	go run ./examples/httpapi                      # on a temporary SQLite file
//	go run ./examples/httpapi -dsn postgres://...  # creates and keeps lockstep_pages
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/jmoiron/sqlx"
	_ "github.com/lib/pq"
	_ "modernc.org/sqlite"

	"github.com/lockstep/lockstep/dbal"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen; there is no authentication")
	dsn := flag.String("dsn", "", "a PostgreSQL `URL`; without one, a temporary SQLite file is used")
	flag.Parse()
	listener, err := net.Listen("tcp", *addr)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, listener, *dsn); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, listener net.Listener, dsn string) error {
	defer listener.Close()
	driver, key := "postgres", "bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
	if dsn == "" {
		dir, err := os.MkdirTemp("", "httpapi")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		dsn = filepath.Join(dir, "pages.db") + "?_pragma=journal_mode(wal)&_pragma=busy_timeout(5000)"
		// Without AUTOINCREMENT a new page could get a deleted one's id, and its links.
		driver, key = "sqlite", "integer PRIMARY KEY AUTOINCREMENT"
	}
	db, err := sqlx.Open(driver, dsn)
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxOpenConns(10)
	_, err = db.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS lockstep_pages (id "+key+", text text NOT NULL, lock_version bigint NOT NULL)")
	if err != nil {
		return fmt.Errorf("create the table: %w", err)
	}
	store, err := dbal.New(db, nil)
	if err != nil {
		return err
	}
	defer store.Close()
	handler, err := newAPI(store)
	if err != nil {
		return err
	}
	return serve(ctx, listener, handler)
}

// serve returns once ctx has ended and the requests in progress have finished.
func serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	const patience = 10 * time.Second
	server := &http.Server{Handler: handler, ReadTimeout: patience, WriteTimeout: patience}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Printf("listening on http://%s", listener.Addr())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	return server.Shutdown(grace)
}
