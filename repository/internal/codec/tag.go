package codec

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

type tag struct {
	column      string
	json, array bool
	access      storage.Access
}

// parseTag reads "column,option,...". Its errors continue a sentence.
func parseTag(text string) (tag, error) {
	parts := strings.Split(text, ",")
	t := tag{column: strings.TrimSpace(parts[0])}
	if t.column == "" {
		return t, errors.New("names no column: put the column's name first")
	}
	var insertOnly, readOnly bool
	for _, option := range parts[1:] {
		switch strings.ToLower(strings.TrimSpace(option)) {
		case "":
		case "json", "jsonb":
			t.json = true
		case "array":
			t.array = true
		case "insertonly":
			insertOnly, t.access = true, storage.InsertOnly
		case "readonly":
			readOnly, t.access = true, storage.ReadOnly
		default:
			return t, fmt.Errorf("has the unknown option %q: use json, array, insertonly or readonly", option)
		}
	}
	switch {
	case t.json && t.array:
		return t, errors.New("says both json and array: keep one")
	case insertOnly && readOnly:
		return t, errors.New("says both insertonly and readonly: keep one")
	}
	return t, nil
}
