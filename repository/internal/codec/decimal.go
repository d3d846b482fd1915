package codec

import (
	"strconv"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// HoldsDecimals reports whether the field is a number that travels as text, as those
// of the decimal packages do. It tells by what the type will read.
func (f *Field) HoldsDecimals() (yes bool) {
	if f.IsArray || f.Kind != storage.AnyKind && f.Kind != storage.TextKind {
		return false
	}
	defer func() { _ = recover() }() // a Scan method may not expect text
	const sample = -12.5
	value, err := f.Canonical(storage.Text(sample))
	if _, isFloat := value.(float64); err != nil || isFloat {
		return false
	}
	again, err := strconv.ParseFloat(storage.Text(value), 64)
	_, refusesWords := f.Canonical(`"word"`)
	return err == nil && again == sample && refusesWords != nil
}

// scale is storage.Column.Scale. A column of a fixed scale pads each number with zeros,
// which a type for amounts of money may refuse.
func (f *Field) scale() int {
	const most = 30
	if !f.HoldsDecimals() {
		return 0
	}
	scale := most
	for scale > 1 && !f.loads("12.5"+strings.Repeat("0", scale-1)) {
		scale--
	}
	return scale
}
