package codec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

type tag struct {
	column                    string // or, with prefix, what goes before the names of the columns
	json, array, date, prefix bool
	access                    storage.Access
}

// parseTag reads "column,option,...". Its errors continue a sentence.
func parseTag(text string) (tag, error) {
	parts := strings.Split(text, ",")
	t := tag{column: strings.TrimSpace(parts[0])}
	var insertOnly, readOnly bool
	for _, option := range parts[1:] {
		switch strings.ToLower(strings.TrimSpace(option)) {
		case "":
		case "json", "jsonb":
			t.json = true
		case "array":
			t.array = true
		case "date":
			t.date = true
		case "prefix":
			t.prefix = true
		case "insertonly":
			insertOnly, t.access = true, storage.InsertOnly
		case "readonly":
			readOnly, t.access = true, storage.ReadOnly
		default:
			return t, fmt.Errorf("has the unknown option %q: use json, array, date, prefix, insertonly or readonly", option)
		}
	}
	switch {
	case t.column == "" && !t.prefix:
		return t, errors.New("names no column: put the column's name first")
	case t.prefix && (t.json || t.array || t.date):
		return t, errors.New("says prefix, for a column for each field, and has an option for a single column: keep one")
	case t.json && t.date:
		return t, errors.New("says both json and date: keep one")
	case t.json && t.array:
		return t, errors.New("says both json and array: keep one")
	case insertOnly && readOnly:
		return t, errors.New("says both insertonly and readonly: keep one")
	}
	return t, nil
}
