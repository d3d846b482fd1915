package domain

import (
	"database/sql/driver"
	"encoding/hex"
	"fmt"
	"strings"
)

// A percent sign would not do as the escape, since a router decodes it.
const partEscape, partSeparator = '~', ","

// CompositeID returns the id of an aggregate whose key has several columns, from their
// values in the mapping's order. A part is text, an integer or a UUID, and the tenant is none.
//
// The id is the parts with commas between them, such as "berlin,sku-1". Each byte but a
// letter, a digit and "-_." is written as "~" and two hexadecimal digits, so the id is
// safe in a URL's path.
func CompositeID[T any](parts ...any) ID[T] {
	var id []byte
	for i, part := range parts {
		if i > 0 {
			id = append(id, partSeparator...)
		}
		if stored, err := driver.DefaultParameterConverter.ConvertValue(part); err == nil {
			part = stored
		}
		if bytes, isBytes := part.([]byte); isBytes {
			part = string(bytes)
		}
		text, isText := part.(string)
		if !isText {
			text = fmt.Sprint(part)
		}
		for at := range len(text) {
			// A path drops a segment that is only dots.
			if c := text[at]; isPlain(c) || c == '.' && len(id) > 0 {
				id = append(id, c)
			} else {
				id = fmt.Appendf(id, "%c%02X", partEscape, c)
			}
		}
	}
	return ID[T](id)
}

func isPlain(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_'
}

// Parts returns, as text, the parts that [CompositeID] was given.
func (id ID[T]) Parts() []string {
	parts := strings.Split(string(id), partSeparator)
	for i, part := range parts {
		if strings.IndexByte(part, partEscape) >= 0 {
			parts[i] = unescape(part)
		}
	}
	return parts
}

// unescape takes an escape character without its digits for itself.
func unescape(part string) string {
	var text []byte
	for at := 0; at < len(part); at++ {
		c := part[at]
		if c == partEscape && at+2 < len(part) {
			if escaped, err := hex.DecodeString(part[at+1 : at+3]); err == nil {
				c, at = escaped[0], at+2
			}
		}
		text = append(text, c)
	}
	return string(text)
}
