package mariadb

import (
	"errors"
	"regexp"
	"slices"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// After these errors MariaDB has rolled the whole transaction back.
const (
	changedSinceSnapshot = 1020
	deadlock             = 1213 // or lost to another Galera node
)

type classifier struct{}

var (
	keyName        = regexp.MustCompile(`for key '([^']*)'$`)
	constraintName = regexp.MustCompile("CONSTRAINT `([^`]*)`")
)

// badValues holds the reason for each error that blames a value.
var badValues = map[uint64]string{
	1406: sqlengine.TooLong, 1264: sqlengine.OutOfRange, 1690: sqlengine.OutOfRange,
	1265: sqlengine.NotOfType, 1292: sqlengine.NotOfType, 1366: sqlengine.NotOfType, 1367: sqlengine.NotOfType,
}

// Classify implements sqlengine.Classifier. Only a COMMIT is ever sent on its own, so
// few errors are known for refusals. A proxy may answer one that ran with any other.
func (classifier) Classify(err error) sqlengine.Fault {
	answer := serverError(err)
	if answer == nil {
		return sqlengine.Fault{Kind: sqlengine.Lost}
	}
	switch n := number(answer); {
	case n == 1062 || n == 1586: // duplicate entry
		return sqlengine.Fault{Kind: sqlengine.Duplicate, Constraint: sqlengine.NameIn(answer, keyName)}
	case slices.Contains([]uint64{1216, 1217, 1451, 1452, 4025}, n): // a foreign key, from either end; a CHECK
		return sqlengine.Fault{Kind: sqlengine.Violation, Constraint: sqlengine.NameIn(answer, constraintName)}
	case badValues[n] != "":
		return sqlengine.Fault{Kind: sqlengine.Refused, Invalid: badValues[n]}
	case n == changedSinceSnapshot || n == deadlock:
		return sqlengine.Fault{Kind: sqlengine.Conflict}
	case n == 1665:
		return sqlengine.Fault{Kind: sqlengine.Refused, Remedy: "transactions are read committed, which binlog_format=STATEMENT cannot log: set it to ROW or MIXED"}
	case n == 1142 || n == 1143: // command denied
		return sqlengine.Fault{Kind: sqlengine.Forbidden}
	case n == 1054 || n == 1146: // no such column, or table
		return sqlengine.Fault{Kind: sqlengine.Suspect}
	case n == 1290: // the server is read-only
		return sqlengine.Fault{Kind: sqlengine.Refused}
	case slices.Contains([]uint64{1053, 1927, 2006, 2013}, n): // shutdown; killed; and a proxy's two for a server that went away
		return sqlengine.Fault{Kind: sqlengine.Lost, Unavailable: true}
	case n == 1040 || n == 1047: // too many connections; a Galera node that is not ready
		return sqlengine.Fault{Kind: sqlengine.Unclear, Unavailable: true}
	}
	return sqlengine.Fault{Kind: sqlengine.Unclear}
}

// serverError returns the driver's error for the server's answer, if err has one.
func serverError(err error) error {
	if err == nil || sqlengine.FieldOf(err, "Number").CanUint() && sqlengine.FieldOf(err, "SQLState").IsValid() {
		return err
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			if answer := serverError(err); answer != nil {
				return answer
			}
		}
	}
	return serverError(errors.Unwrap(err))
}

// number returns the server's number for an error, or 0.
func number(err error) uint64 {
	if answer := serverError(err); answer != nil {
		return sqlengine.FieldOf(answer, "Number").Uint()
	}
	return 0
}
