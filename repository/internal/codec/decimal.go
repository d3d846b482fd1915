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
	if _, err := f.Canonical(`"word"`); err == nil {
		return false
	}
	// An amount of money may demand two decimals, or refuse a sign. Without one, only
	// the zero that counts for nothing tells it from a release such as 12.50.
	unsigned := f.respell("12.5")
	return f.respell("-12.5") != "" || f.respell("-12.50") != "" || unsigned != "" && unsigned == f.respell("12.50")
}

// respell returns the text that the field stores for a number, or "" unless that is the same number.
func (f *Field) respell(number string) string {
	defer func() { _ = recover() }() // a Scan method may not expect it
	value, err := f.Canonical(number)
	if _, isFloat := value.(float64); err != nil || isFloat {
		return ""
	}
	want, _ := strconv.ParseFloat(number, 64)
	if got, err := strconv.ParseFloat(storage.Text(value), 64); err != nil || got != want {
		return ""
	}
	return storage.Text(value)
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
