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

var keyName = regexp.MustCompile(`for key '([^']*)'$`)

// Classify implements sqlengine.Classifier. Only a COMMIT is ever sent on its own, so
// few errors are known for refusals. A proxy may answer one that ran with any other.
func (classifier) Classify(err error) sqlengine.Fault {
	answer := serverError(err)
	if answer == nil {
		return sqlengine.Fault{Kind: sqlengine.Lost}
	}
	switch n := number(answer); {
	case n == 1062 || n == 1586: // duplicate entry
		fault := sqlengine.Fault{Kind: sqlengine.Duplicate}
		if match := keyName.FindStringSubmatch(answer.Error()); match != nil {
			fault.Constraint = match[1]
		}
		return fault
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
		return sqlengine.Fault{Kind: sqlengine.Lost}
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
