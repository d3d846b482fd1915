package postgres

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/internal/sqlengine"
)

// serverError is the server's answer, as both drivers give it.
type serverError interface {
	error
	SQLState() string
}

type classifier struct{}

// refusals holds the classes of SQLSTATE that arise only before a commit: from data,
// constraints, rights, locks, limits, and RAISE in a trigger.
var refusals = []string{"09", "0A", "21", "22", "23", "25", "26", "27", "28", "2F", "38", "39", "3D", "3F", "42", "44", "54", "55", "P0"}

// badValues holds the reason for each SQLSTATE that blames a value.
var badValues = map[string]string{
	"22001": sqlengine.TooLong, "22003": sqlengine.OutOfRange, "22008": sqlengine.OutOfRange, "22009": sqlengine.OutOfRange,
	"22015": sqlengine.OutOfRange, "22007": sqlengine.NotOfType, "22026": sqlengine.NotOfType, "2200M": sqlengine.NotOfType,
	"2200N": sqlengine.NotOfType, "22P02": sqlengine.NotOfType, "22P05": sqlengine.NotOfType,
}

// Classify implements sqlengine.Classifier.
func (classifier) Classify(err error) sqlengine.Fault {
	answer, ok := errors.AsType[serverError](err)
	if !ok {
		// Both drivers put it in words of their own when COMMIT rolled back.
		if err != nil && (strings.Contains(err.Error(), "in a failed transaction") || strings.Contains(err.Error(), "resulted in rollback")) {
			return sqlengine.Fault{Kind: sqlengine.Refused}
		}
		return sqlengine.Fault{Kind: sqlengine.Lost}
	}
	text := func(fields ...string) string {
		for _, name := range fields {
			if f := sqlengine.FieldOf(answer, name); f.Kind() == reflect.String {
				return f.String()
			}
		}
		return ""
	}
	code, severity := answer.SQLState(), text("SeverityUnlocalized", "Severity")
	class := code[:min(2, len(code))]
	kind := sqlengine.Unclear
	switch {
	case code == "57P03", code == "53300", class == "28", class == "3D": // a new connection was turned away
	case severity == "FATAL", severity == "PANIC", class == "08", strings.HasPrefix(code, "57P"):
		kind = sqlengine.Lost
	case code == "57014": // it can also fall just after the commit
		kind = sqlengine.Interrupted
	case code == "23505":
		return sqlengine.Fault{Kind: sqlengine.Duplicate, Constraint: text("Constraint", "ConstraintName")}
	case code == "23503", code == "23001", code == "23514" && text("Routine") != "ExecFindPartition": // no client can mend a missing partition
		return sqlengine.Fault{Kind: sqlengine.Violation, Constraint: text("Constraint", "ConstraintName")}
	case code == "22P02" && strings.Contains(answer.Error(), undoNotice):
		return sqlengine.Fault{Kind: sqlengine.Suspect}
	case code == "40001", code == "40P01":
		kind = sqlengine.Conflict
	case code == "0A000" && text("Routine") == "RevalidateCachedQuery":
		kind = sqlengine.Outdated
	case code == "42501":
		kind = sqlengine.Forbidden
	case class == "42", code == "22P02", code == "22003", code == "26000":
		kind = sqlengine.Suspect
	case slices.Contains(refusals, class), text("Routine") == "exec_stmt_raise": // which may have any code
		kind = sqlengine.Refused
	}
	fault := sqlengine.Fault{Kind: kind, Unavailable: kind == sqlengine.Lost || code == "57P03" || code == "53300"}
	if fault.IsRefusal() {
		fault.Invalid = badValues[code]
	}
	return fault
}
