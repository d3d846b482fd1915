package codec

import (
	"encoding"
	"reflect"
	"unsafe"
)

// Merge makes in dst the change that leads from before to after, and leaves the
// rest of dst alone, at any depth. All three are addressable, and of one type.
func Merge(dst, before, after reflect.Value) { visited{}.merge(dst, before, after) }

// MergeFields is [Merge] for each field of a struct, which is never replaced whole.
func MergeFields(dst, before, after reflect.Value) {
	visited{dst.Addr().Interface(): true}.mergeFields(dst, before, after)
}

// visited holds the pointers that were followed, since values may point at each other.
type visited map[any]bool

func (seen visited) merge(dst, before, after reflect.Value) {
	switch {
	case dst.Kind() == reflect.Func || same(before, after):
	case dst.Kind() == reflect.Pointer && seen[dst.Interface()]:
	case same(dst, before) || !seen.mergeParts(dst, before, after):
		dst.Set(after)
	}
}

// mergeParts merges part by part, if the three have the same parts.
func (seen visited) mergeParts(dst, before, after reflect.Value) bool {
	switch dst.Kind() {
	case reflect.Struct:
		if isOpaque(dst.Type()) {
			return false
		}
		seen.mergeFields(dst, before, after)
	case reflect.Pointer:
		if dst.IsNil() || before.IsNil() || after.IsNil() || isOpaque(dst.Type().Elem()) {
			return false
		}
		seen[dst.Interface()] = true
		seen.merge(dst.Elem(), before.Elem(), after.Elem())
	case reflect.Slice, reflect.Array:
		if dst.Len() != before.Len() || dst.Len() != after.Len() || dst.Len() == 0 {
			return false
		}
		for i := range dst.Len() {
			seen.merge(dst.Index(i), before.Index(i), after.Index(i))
		}
	case reflect.Map:
		return seen.mergeEntries(dst, before, after)
	default:
		return false
	}
	return true
}

// mergeFields reaches private fields too.
func (seen visited) mergeFields(dst, before, after reflect.Value) {
	field := func(v reflect.Value, i int) reflect.Value {
		f := v.Field(i)
		return reflect.NewAt(f.Type(), unsafe.Pointer(f.UnsafeAddr())).Elem()
	}
	for i := range dst.NumField() {
		seen.merge(field(dst, i), field(before, i), field(after, i))
	}
}

func (seen visited) mergeEntries(dst, before, after reflect.Value) bool {
	if dst.IsNil() || after.IsNil() {
		return false
	}
	addressable := func(v reflect.Value) reflect.Value {
		held := reflect.New(v.Type()).Elem()
		held.Set(v)
		return held
	}
	for key := range before.Seq() {
		if !after.MapIndex(key).IsValid() {
			dst.SetMapIndex(key, reflect.Value{})
		}
	}
	for key, value := range after.Seq2() {
		if ours, old := dst.MapIndex(key), before.MapIndex(key); ours.IsValid() && old.IsValid() {
			ours = addressable(ours)
			seen.merge(ours, addressable(old), addressable(value))
			value = ours
		}
		dst.SetMapIndex(key, value)
	}
	return true
}

// isOpaque reports whether a type's fields mean something only together, as those
// of a time or a decimal do.
func isOpaque(t reflect.Type) bool {
	if t.Kind() == reflect.Struct && t.NumField() > 1 && t.Field(0).Anonymous {
		return false // its methods may be those of what it embeds
	}
	return isValue(t) || implements(t, reflect.TypeFor[encoding.TextMarshaler]())
}
