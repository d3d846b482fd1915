// Withdb runs a command with LOCKSTEP_POSTGRES_DSN set: to its present value,
// or else to a throwaway PostgreSQL that lives as long as the command.
//
//	withdb go test ./...
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/lockstep/lockstep/lab/server"
)

const dsnVariable = "LOCKSTEP_POSTGRES_DSN"

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: withdb command [argument...]")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "withdb:", err)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
			os.Exit(exit.ExitCode())
		}
		os.Exit(1)
	}
}

func run(program string, args []string) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()

	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if os.Getenv(dsnVariable) == "" {
		db, startErr := server.StartPostgres(ctx, server.PostgresConfig{})
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, db.Stop()) }()
		cmd.Env = append(os.Environ(), dsnVariable+"="+db.DSN())
	}
	return cmd.Run()
}
