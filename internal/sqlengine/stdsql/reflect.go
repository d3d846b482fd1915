package stdsql

import "reflect"

// findStruct finds a driver's connection, also inside wrappers that trace it.
func findStruct(root reflect.Value, pkg, name string) reflect.Value {
	const maxWrappers = 4
	level := []reflect.Value{root}
	for range maxWrappers + 1 {
		var next []reflect.Value
		for _, v := range level {
			if v = descend(v); v.Kind() != reflect.Struct {
				continue
			}
			if v.Type().PkgPath() == pkg && v.Type().Name() == name {
				return v
			}
			for field, value := range v.Fields() {
				// Anything else may be in use by other goroutines.
				if _, isConn := field.Type.MethodByName("Prepare"); isConn {
					next = append(next, value)
				}
			}
		}
		level = next
	}
	return reflect.Value{}
}

// descend follows pointers and the named fields. The result is zero if one is missing.
func descend(v reflect.Value, fields ...string) reflect.Value {
	for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch {
	case len(fields) == 0:
		return v
	case v.Kind() != reflect.Struct:
		return reflect.Value{}
	}
	return descend(v.FieldByName(fields[0]), fields[1:]...)
}

func integer(v reflect.Value) int64 {
	switch {
	case v.CanInt():
		return v.Int()
	case v.CanUint():
		return int64(v.Uint())
	}
	return 0
}
