package stdsql

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"reflect"
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// A Driver is what was learnt about the way to the server.
type Driver struct {
	// Pooled says that the next statement may reach another server connection,
	// where a prepared statement's name means nothing, or something else.
	Pooled bool
	// Resends says that the driver may have database/sql send a statement again.
	Resends bool
	// splits says that it may parse and bind in two exchanges. Behind a pooler only a
	// transaction keeps those together.
	splits bool
	// mode, unless nil, is the first argument that stops pgx from preparing by itself.
	// ownMode does so behind a pooler for the caller's statements, whose parameters have
	// no casts, so that the server has to give their types.
	mode, ownMode any
	// watchesTx says that the end of a transaction's context cancels its statement.
	watchesTx bool
}

// A Probe finds out about a driver from one of its connections.
type Probe func(context.Context, *sql.Conn) (*Driver, error)

// ProbeNothing is for the drivers that have no tricks.
func ProbeNothing(context.Context, *sql.Conn) (*Driver, error) { return &Driver{}, nil }

// Pooler is documented as dbal.Pooler.
type Pooler int

// The values of dbal.Pooler.
const (
	DetectPooler Pooler = iota
	NoPooler
	TransactionPooler
)

// The values of pgx.QueryExecMode that matter here.
const (
	pgxCacheStatement = 1
	pgxCacheDescribe  = 2
	pgxDescribeExec   = 3
	pgxExec           = 4
)

var errNoMode = errors.New("behind a transaction pooler pgx must not prepare, and the driver's wrapper does not pass that on: " +
	"add default_query_exec_mode=cache_describe to the connection string")

// ProbePostgres finds a pooler by the process id that the driver was given when it
// connected: a pooler makes one up. A driver that hides it is taken to be pooled.
func (pooler Pooler) ProbePostgres(ctx context.Context, conn *sql.Conn) (*Driver, error) {
	d := &Driver{splits: true, Resends: true}
	var given, actual int64
	if err := conn.Raw(func(driverConn any) error {
		given = d.identify(reflect.ValueOf(driverConn))
		return nil
	}); err != nil {
		return nil, err
	}
	const query = "SELECT pg_backend_pid()"
	err := conn.QueryRowContext(ctx, query, d.args(false, nil)...).Scan(&actual)
	// A wrapper without CheckNamedValue makes a number of the mode, and one argument too many.
	modeIsLost := d.mode != nil && err != nil && strings.Contains(err.Error(), "argument")
	if modeIsLost {
		err = conn.QueryRowContext(ctx, query).Scan(&actual)
	}
	d.Pooled = pooler == TransactionPooler || pooler == DetectPooler && actual != given
	switch {
	case modeIsLost && d.Pooled:
		err = errors.Join(errNoMode, err)
	case modeIsLost:
		d.mode, d.ownMode = nil, nil
	case !d.Pooled:
		d.splits, d.ownMode = false, nil
	}
	return d, err
}

// identify returns the process id of a connection of lib/pq or pgx, or else 0.
func (d *Driver) identify(conn reflect.Value) (pid int64) {
	if pq := findStruct(conn, "github.com/lib/pq", "conn"); pq.IsValid() {
		binary := descend(pq, "cfg", "BinaryParameters")
		d.watchesTx, d.splits = true, binary.Kind() != reflect.Bool || !binary.Bool()
		return integer(descend(pq, "pid"))
	}
	pgx := findStruct(conn, "github.com/jackc/pgx/v5", "Conn")
	if !pgx.IsValid() {
		return 0
	}
	d.Resends = false
	if mode := descend(pgx, "config", "DefaultQueryExecMode"); mode.CanInt() {
		if d.splits = false; mode.Int() == pgxCacheStatement || mode.Int() == pgxDescribeExec {
			d.mode = reflect.ValueOf(pgxExec).Convert(mode.Type()).Interface()
			d.ownMode = reflect.ValueOf(pgxCacheDescribe).Convert(mode.Type()).Interface()
		}
	}
	return integer(descend(pgx, "pgConn", "pid"))
}

// args returns what to pass for some arguments. The driver may be nil.
func (d *Driver) args(own bool, args []any) []any {
	switch {
	case d == nil || d.mode == nil || own && d.ownMode == nil:
		return args
	case own && len(args) > 0:
		return append([]any{d.ownMode}, args...)
	}
	return append([]any{d.mode}, args...)
}

// CheckDirect refuses a caller's statement that is not safe outside a transaction.
func (d *Driver) CheckDirect(args []any) error {
	if d.splits && len(args) > 0 {
		return errors.New("behind a transaction pooler this driver can run another client's statement in place of yours: " +
			"add binary_parameters=yes to lib/pq's connection string, or run the statement in a unit of work")
	}
	return nil
}

var errBadDSN = errors.New("the connection string cannot be parsed: check its syntax, and that a password " +
	"with special characters is percent-encoded in a URL, or quoted otherwise")

// withoutDSN replaces an error that quotes the connection string, or a part of it
// that may be the password. The drivers parse it only when they first connect.
func withoutDSN(err error) error {
	bad, isURL := errors.AsType[*url.Error](err)
	if isURL && bad.Op == "parse" || sqlengine.FieldOf(err, "ConnString").IsValid() || strings.Contains(err.Error(), "connection info string") {
		return errBadDSN
	}
	return err
}
