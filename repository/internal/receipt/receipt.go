// Package receipt records which commands have taken effect, each under its idempotency key.
package receipt

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/internal/txn"
	"github.com/lockstep/lockstep/repository/internal/codec"
	"github.com/lockstep/lockstep/repository/storage"
)

// The columns of [Schema].
const (
	keyColumn = iota + 1 // after the tenant
	versionColumn
	// TimeColumn holds when the receipt was written.
	TimeColumn
	requestColumn
	resultColumn
)

// Schema is the one table of receipts. It holds digests of the key and the request, so
// those may be of any length, and are not kept.
var Schema = schemaOf(columns)

// Dated is that table as far as its TimeColumn.
var Dated = schemaOf(columns[:TimeColumn+1])

var columns = []storage.Column{
	{Name: "tenant", Access: storage.InsertOnly, Kind: storage.TextKind},
	{Name: "key_digest", Access: storage.InsertOnly, Kind: storage.TextKind},
	{Name: "lock_version", Kind: storage.IntKind},
	{Name: "created_at", Access: storage.InsertOnly, Kind: storage.TimeKind},
	{Name: "request_digest", Access: storage.InsertOnly, Kind: storage.TextKind},
	{Name: "result", Kind: storage.BytesKind},
}

func schemaOf(columns []storage.Column) *storage.Schema {
	return &storage.Schema{
		Name: "command_receipts", Columns: columns, KeyLen: keyColumn + 1, HasTenant: true, Version: versionColumn,
		Static: true, Migration: "migrations.Receipts",
	}
}

// A Receipt is what a command would leave. It belongs to one call.
type Receipt struct {
	tenant, key, request string
	// doubt is the error of a try that may have taken effect, until one is known not to have.
	doubt error
}

// New returns the receipt for a request under a key, which is the caller's own within a
// tenant. Any of those but the key may be empty.
func New(tenant, caller, key string, request ...string) (*Receipt, error) {
	if key == "" {
		return nil, fmt.Errorf("%w: the idempotency key is empty", domain.ErrInvalidValue)
	}
	if err := codec.CheckText(tenant); err != nil {
		return nil, fmt.Errorf("%w for the tenant: %w", domain.ErrInvalidValue, err)
	}
	return &Receipt{tenant: tenant, key: digest(caller, key), request: digest(request...)}, nil
}

// digest puts a length before each part, so that no two lists run together.
func digest(parts ...string) string {
	h := sha256.New()
	for _, part := range parts {
		h.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		_, _ = io.WriteString(h, part)
	}
	return hex.EncodeToString(h.Sum(nil))
}

func (r *Receipt) row(result any) *storage.Snapshot {
	return &storage.Snapshot{Row: storage.Row{r.tenant, r.key, int64(1), time.Now().Truncate(time.Microsecond), r.request, result}}
}

// Step returns the step that writes it, with the first root of a plan.
func (r *Receipt) Step() storage.Step {
	return storage.Step{Schema: Schema, Op: storage.Insert, Writes: []storage.Write{{Next: r.row(nil)}}, NoReadBack: true}
}

// IsTaken reports whether err is that of a [Receipt.Step] whose key has a receipt.
func IsTaken(err error) bool {
	duplicate, ok := errors.AsType[*domain.DuplicateError](err)
	return ok && duplicate.Constraint == Schema.Name+"_pkey"
}

// Find reports whether the command has taken effect, and returns its result. No earlier try
// may still be under way.
func (r *Receipt) Find(ctx context.Context, store *txn.Store, lock storage.Lock) (result []byte, found bool, err error) {
	stored, err := store.Read(ctx, Schema, storage.Query{Keys: []storage.Key{storage.KeyOf(r.tenant, r.key)}, Lock: lock})
	switch {
	case err != nil:
		return nil, false, err
	case len(stored) == 0:
	case storage.Text(stored[0].Row[requestColumn]) != r.request:
		err = domain.ErrKeyReused
	default:
		return storage.AppendText(nil, stored[0].Row[resultColumn]), true, nil
	}
	r.doubt = nil
	return nil, false, err
}

// Once returns the command's stored result, or else runs work and stores its result. The
// context has a transaction. Since the receipt is written first, another call with the
// key waits until that has ended.
func (r *Receipt) Once(ctx context.Context, store *txn.Store, work func() ([]byte, error)) (result []byte, repeated bool, err error) {
	claimed, err := store.Apply(ctx, &storage.Plan{Steps: []storage.Step{r.Step()}})
	if err != nil {
		return nil, false, err
	}
	if len(claimed.Stale) > 0 {
		// The lock reads past the transaction's snapshot.
		if result, repeated, err = r.Find(ctx, store, storage.Shared); err == nil && !repeated {
			err = fmt.Errorf("%w: the key's receipt was swept just now", domain.ErrConflict)
		}
		return result, repeated, err
	}
	r.doubt = nil
	if result, err = work(); err != nil {
		return nil, false, err
	}
	filled := storage.Step{Schema: Schema, Op: storage.Update, Writes: []storage.Write{{Base: r.row(nil), Next: r.row(result), Blind: true}}, NoReadBack: true}
	stored, err := store.Apply(ctx, &storage.Plan{Steps: []storage.Step{filled}})
	if err == nil && len(stored.Stale) > 0 {
		err = errors.New("the command removed its own receipt")
	}
	return result, false, err
}

// IsInDoubt reports whether an earlier try of [Receipt.Settle] may have taken effect.
func (r *Receipt) IsInDoubt() bool { return r.doubt != nil }

// Settle runs the command, and runs it again for as long as ctx lasts and nobody can say
// whether it took effect. Until a try has succeeded, or has found no receipt of the command,
// the only error is the unknown outcome.
func (r *Receipt) Settle(ctx context.Context, try func() error) error {
	for failures := 0; ; failures++ {
		err := try()
		if own, isBare := err.(Own); isBare { //nolint:errorlint // whatever wraps it has something to add
			return own.Err
		} else if err == nil || errors.As(err, &own) {
			return err
		}
		if errors.Is(err, domain.ErrOutcomeUnknown) {
			r.doubt = err
		}
		switch {
		case r.doubt == nil || txn.From(ctx) != nil:
			return err
		case ctx.Err() == nil && !txn.IsTransient(err) && !txn.IsConflict(err):
			// Only its text is kept, since it would promise that nothing was written.
			return fmt.Errorf("%w; then: %s", r.doubt, err.Error())
		case !txn.Pause(ctx, failures):
			return txn.WithEnd(ctx, r.doubt)
		}
	}
}

// Own wraps an error of the command's own code, which [Receipt.Settle] returns whatever it says.
type Own struct{ Err error }

func (o Own) Error() string { return o.Err.Error() }

// Unwrap returns the error.
func (o Own) Unwrap() error { return o.Err }
