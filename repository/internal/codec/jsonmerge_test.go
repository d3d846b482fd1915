package codec

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAChangeToJSONKeepsWhatItsTypeDidNotSee(t *testing.T) {
	for name, tc := range map[string]struct{ stored, before, after, want string }{
		"no change keeps the spelling": {`{ "a" : 1.0, "x": 2 }`, `{"a":1}`, `{"a":1}`, `{ "a" : 1.0, "x": 2 }`},
		"members keep their order":     {`{"x":1e2,"b":1.0,"a":1}`, `{"a":1,"b":1}`, `{"a":2,"b":1}`, `{"x":1e2,"b":1.0,"a":2}`},
		"at any depth":                 {`{"o":{"x":1,"a":1}}`, `{"o":{"a":1}}`, `{"o":{"a":2}}`, `{"o":{"x":1,"a":2}}`},
		"a name in another case":       {`{"THEME":1,"x":1}`, `{"Theme":1}`, `{"Theme":2}`, `{"THEME":2,"x":1}`},
		"names that differ in case":    {`{"a":1,"A":2}`, `{"A":2,"a":1}`, `{"A":3,"a":1}`, `{"a":1,"A":3}`},
		"a new member":                 {`{"x":1}`, `{}`, `{"a":1}`, `{"x":1,"a":1}`},
		"a removed member":             {`{"a":1,"x":1}`, `{"a":1}`, `{}`, `{"x":1}`},
		"one that was empty":           {`{"A":0,"x":1}`, `{}`, `{"a":1}`, `{"A":1,"x":1}`},
		"an object that became null":   {`{"o":{"a":1,"x":1}}`, `{"o":{"a":1}}`, `{"o":null}`, `{"o":null}`},
		"null that became an object":   {`{"o":null}`, `{"o":{"a":0}}`, `{"o":{"a":1}}`, `{"o":{"a":1}}`},

		"elements that move":    {`[{"a":1,"x":1},{"a":2,"x":2}]`, `[{"a":1},{"a":2}]`, `[{"a":2},{"a":1}]`, `[{"a":2,"x":2},{"a":1,"x":1}]`},
		"a removed element":     {`[{"a":1,"x":1},{"a":2,"x":2}]`, `[{"a":1},{"a":2}]`, `[{"a":2}]`, `[{"a":2,"x":2}]`},
		"a new element":         {`[{"a":1,"x":1}]`, `[{"a":1}]`, `[{"a":0},{"a":1}]`, `[{"a":0},{"a":1,"x":1}]`},
		"an edit in place":      {`[{"a":1,"x":1}]`, `[{"a":1}]`, `[{"a":2}]`, `[{"a":2,"x":1}]`},
		"equal elements":        {`[0,{"x":1},{"x":2}]`, `[0,{},{}]`, `[0,{},{},{}]`, `[0,{"x":1},{"x":2},{}]`},
		"a move and an edit":    {`[{"id":1,"n":0,"x":1},{"id":2,"n":0,"x":2}]`, `[{"id":1,"n":0},{"id":2,"n":0}]`, `[{"id":2,"n":5}]`, `[{"id":2,"n":5,"x":2}]`},
		"a longer array for Go": {`[1]`, `[1,0]`, `[1,2]`, `[1,2]`},
	} {
		require.Equal(t, tc.want, string(mergeJSON([]byte(tc.stored), []byte(tc.before), []byte(tc.after))), name)
	}
}

func TestOnlyAValidObjectOrArrayIsMergedInto(t *testing.T) {
	require.True(t, isJSONContainer(" {}"))
	require.True(t, isJSONContainer([]byte("[1]")))
	for _, value := range []any{nil, int64(1), "", "null", `"{}"`, "{"} {
		require.False(t, isJSONContainer(value), "%#v", value)
	}
}
