package codec

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/lockstep/lockstep/repository/storage"
)

// isJSONContainer reports whether a column's value is a JSON object or array.
func isJSONContainer(value any) bool {
	switch value.(type) {
	case string, []byte:
		text := storage.AppendText(nil, value)
		return (opener(text) == '{' || opener(text) == '[') && json.Valid(text)
	}
	return false
}

func opener(text []byte) byte {
	if text = bytes.TrimSpace(text); len(text) > 0 {
		return text[0]
	}
	return 0
}

// mergeJSON makes a change to stored JSON. A Go type saw the stored JSON as before,
// and has changed that to after. What the type did not see is kept.
func mergeJSON(stored, before, after []byte) []byte {
	switch kind := opener(after); {
	case bytes.Equal(before, after):
		return stored
	case kind != opener(stored) || kind != opener(before):
		return after
	case kind == '{':
		return mergeObjects(parseObject(stored), parseObject(before), parseObject(after))
	case kind == '[':
		return mergeArrays(parseArray(stored), parseArray(before), parseArray(after))
	}
	return after
}

// An object is a JSON object whose members keep their order.
type object struct {
	members []member
	exact   map[string]json.RawMessage
	folded  map[string]string // from a name in one letter case to the name
}

type member struct {
	name  string
	value json.RawMessage
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// parseObject reads valid JSON. Anything but an object has no members.
func parseObject(text []byte) object {
	o := object{exact: map[string]json.RawMessage{}, folded: map[string]string{}}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return o
	}
	for decoder.More() {
		var m member
		name, _ := decoder.Token()
		m.name, _ = name.(string)
		if decoder.Decode(&m.value) != nil {
			break
		}
		o.members = append(o.members, m)
		o.exact[m.name], o.folded[fold(m.name)] = m.value, m.name
	}
	return o
}

// find returns the object's name for a member, which encoding/json matches in any case.
func (o object) find(name string) (string, bool) {
	if _, ok := o.exact[name]; ok {
		return name, true
	}
	name, ok := o.folded[fold(name)]
	return name, ok
}

func mergeObjects(stored, before, after object) []byte {
	var members [][]byte
	add := func(name string, value []byte) {
		quoted, _ := json.Marshal(name)
		members = append(members, slices.Concat(quoted, []byte(":"), value))
	}
	done := map[string]bool{}
	for _, m := range stored.members {
		name, known := before.find(m.name)
		if !known {
			name, known = after.find(m.name) // it may have been left out for being empty
		}
		if !known {
			add(m.name, m.value)
		} else if value, kept := after.exact[name]; kept {
			add(m.name, mergeJSON(m.value, before.exact[name], value))
			done[name] = true
		}
	}
	for _, m := range after.members {
		if !done[m.name] {
			add(m.name, m.value)
		}
	}
	return enclose("{", members, "}")
}

func parseArray(text []byte) (elements []json.RawMessage) {
	_ = json.Unmarshal(text, &elements) // it is valid
	return elements
}

func mergeArrays(stored, before, after []json.RawMessage) []byte {
	elements := make([][]byte, len(after))
	for i, origin := range origins(before, after) {
		if elements[i] = after[i]; origin >= 0 && origin < len(stored) {
			elements[i] = mergeJSON(stored[origin], before[origin], after[i])
		}
	}
	return enclose("[", elements, "]")
}

// origins returns the element of before that each of after continues, or -1. That is
// one that is equal to it; else one with which it alone shares a member, as it would
// an id; else the one that stood in its place.
func origins(before, after []json.RawMessage) []int {
	origin, taken := slices.Repeat([]int{-1}, len(after)), make([]bool, len(before))
	pair := func(i, from int) {
		if origin[i] < 0 && from >= 0 && from < len(before) && !taken[from] {
			origin[i], taken[from] = from, true
		}
	}
	for i := range min(len(before), len(after)) {
		if bytes.Equal(before[i], after[i]) {
			pair(i, i)
		}
	}
	equal := map[string][]int{}
	for i, element := range before {
		if !taken[i] {
			equal[string(element)] = append(equal[string(element)], i)
		}
	}
	for i, element := range after {
		if places := equal[string(element)]; origin[i] < 0 && len(places) > 0 {
			pair(i, places[0])
			equal[string(element)] = places[1:]
		}
	}
	had, has := holders(before), holders(after)
	for i, element := range after {
		for _, m := range parseObject(element).members {
			if id := m.identity(); len(had[id]) == 1 && len(has[id]) == 1 {
				pair(i, had[id][0])
			}
		}
	}
	for i := range after {
		pair(i, i)
	}
	return origin
}

func (m member) identity() [2]string { return [2]string{m.name, string(m.value)} }

// holders returns the elements that have each member.
func holders(elements []json.RawMessage) map[[2]string][]int {
	places := map[[2]string][]int{}
	for i, element := range elements {
		for _, m := range parseObject(element).members {
			places[m.identity()] = append(places[m.identity()], i)
		}
	}
	return places
}

func enclose(open string, parts [][]byte, end string) []byte {
	return slices.Concat([]byte(open), bytes.Join(parts, []byte(",")), []byte(end))
}
