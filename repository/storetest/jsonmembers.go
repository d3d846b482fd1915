package storetest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

// jsonMembers is about JSON that has members which its Go type lacks.
type jsonMembers struct{ *fixture }

type (
	// A profile holds the same JSON in its root and in its one child.
	profile[J any] struct {
		domain.Root[profile[J]]
		Visits   int64 `db:"visits"`
		Settings J     `db:"settings,json"`
		Pages    []profilePage[J]
	}
	profilePage[J any] struct {
		Visits   int64 `db:"visits"`
		Settings J     `db:"settings,json"`
	}
	knownSettings struct {
		Theme   string
		Nick    string                 `json:"nick,omitempty"`
		Phone   *knownDevice           `json:",omitempty"`
		Devices []knownDevice          `json:",omitempty"`
		Rooms   map[string]knownDevice `json:",omitempty"`
	}
	knownDevice struct {
		Name string
		Dock *knownDevice `json:",omitempty"`
	}
	olderProfile = profile[knownSettings]
	newerProfile = profile[map[string]any]
)

type jsonEdit struct {
	stored  string
	edit    func(*knownSettings)
	want    string
	anyCase bool // a known member may be stored under either spelling
}

// requireEdits has a newer release store each JSON, an older one edit it, and the
// newer one read it again. A batch makes several of the edits at once.
func (f jsonMembers) requireEdits(edits ...jsonEdit) {
	const columns = "visits bigint, settings {json}"
	table := f.rootTable("{uuid}", columns)
	pages := []repository.Child{{
		Field: "Pages", Table: f.table("id {uuid}, place integer, " + columns + ", PRIMARY KEY (id, place)"), ParentColumn: "id", PositionColumn: "place",
	}}
	newer := newRepo(f.fixture, repository.Mapping[newerProfile]{Table: table, Children: pages}, repository.Config{})
	older := newRepo(f.fixture, repository.Mapping[olderProfile]{Table: table, Children: pages}, repository.Config{})
	eachSave(f.fixture, older, func(t *testing.T, c pathTrial[olderProfile]) {
		for from := 0; from < len(edits); from += c.size {
			editOf := func(i int) jsonEdit { return edits[(from+i)%len(edits)] }
			whole, known := make([]*newerProfile, c.size), make([]*olderProfile, c.size)
			for i := range whole {
				var settings map[string]any
				decoder := json.NewDecoder(strings.NewReader(editOf(i).stored))
				decoder.UseNumber()
				require.NoError(t, decoder.Decode(&settings))
				id := domain.NewID[newerProfile]()
				whole[i] = &newerProfile{Root: domain.NewRoot(id), Settings: settings, Pages: []profilePage[map[string]any]{{Settings: settings}}}
				known[i] = &olderProfile{Root: domain.RestoreRoot(domain.ID[olderProfile](id), 1)}
			}
			require.NoError(t, newer.BatchInsert(f.ctx, whole))
			saved := c.save(known, func(i int, p *olderProfile) {
				p.Visits, p.Pages[0].Visits = 1, 1
				editOf(i).edit(&p.Settings)
				editOf(i).edit(&p.Pages[0].Settings)
			})
			require.Equal(t, reloaded(f.fixture, older, saved), saved)
			for i, p := range reloaded(f.fixture, newer, whole) {
				editOf(i).requireStored(t, p.Settings)
				editOf(i).requireStored(t, p.Pages[0].Settings)
			}

			// A saved object has to remember the members as well as a loaded one does.
			for _, p := range saved {
				p.Settings.Theme = "again"
			}
			require.NoError(t, older.BatchUpdate(f.ctx, saved))
			for i, p := range reloaded(f.fixture, newer, whole) {
				again := editOf(i)
				again.want = strings.NewReplacer(`"dark"`, `"again"`, `"light"`, `"again"`).Replace(again.want)
				again.requireStored(t, p.Settings)
			}
		}
	})
}

// requireStored compares text, since a comparison of floats would hide lost digits.
func (e jsonEdit) requireStored(t *testing.T, settings map[string]any) {
	t.Helper()
	if e.anyCase {
		settings = lowerKeys(t, settings)
	}
	got, err := json.Marshal(settings)
	require.NoError(t, err)
	require.Equal(t, e.want, string(got), "it was %s", e.stored)
}

func lowerKeys(t *testing.T, object map[string]any) map[string]any {
	lower := map[string]any{}
	for key, value := range object {
		if inner, ok := value.(map[string]any); ok {
			value = lowerKeys(t, inner)
		}
		lower[strings.ToLower(key)] = value
	}
	require.Len(t, lower, len(object), "a member is there in two spellings: %v", object)
	return lower
}

func (f jsonMembers) TheyStayWhenAnotherFieldIsSaved(*testing.T) {
	const stored = `{"Phone":{"Name":"a","X":1},"Theme":"dark","TwoFactor":true}`
	f.requireEdits(jsonEdit{stored: stored, edit: func(*knownSettings) {}, want: stored})
}

func (f jsonMembers) TheyStayAtAnyDepthWhenTheObjectChanges(*testing.T) {
	f.requireEdits(jsonEdit{
		stored: `{"Big":9007199254740993,"None":null,"Theme":"dark","X":{"Y":[1]}}`,
		edit:   func(s *knownSettings) { s.Theme = "light" },
		want:   `{"Big":9007199254740993,"None":null,"Theme":"light","X":{"Y":[1]}}`,
	}, jsonEdit{
		stored: `{"Phone":{"Dock":{"Name":"a","X":1},"Name":"b","X":2},"Theme":"dark","X":3}`,
		edit:   func(s *knownSettings) { s.Phone.Dock.Name = "c" },
		want:   `{"Phone":{"Dock":{"Name":"c","X":1},"Name":"b","X":2},"Theme":"dark","X":3}`,
	}, jsonEdit{
		stored: `{"Rooms":{"hall":{"Name":"a","X":1}},"Theme":"dark"}`,
		edit:   func(s *knownSettings) { s.Rooms["hall"] = knownDevice{Name: "b"} },
		want:   `{"Rooms":{"hall":{"Name":"b","X":1}},"Theme":"dark"}`,
	})
}

func (f jsonMembers) AKnownMemberInAnotherCaseIsNotKeptBesideTheNewValue(*testing.T) {
	f.requireEdits(jsonEdit{
		stored: `{"phone":{"NAME":"a","x":1},"theme":"dark","x":2}`,
		edit:   func(s *knownSettings) { s.Theme, s.Phone.Name = "light", "b" },
		want:   `{"phone":{"name":"b","x":1},"theme":"light","x":2}`, anyCase: true,
	}, jsonEdit{
		stored: `{"NICK":"al","THEME":"dark","x":1}`,
		edit:   func(s *knownSettings) { s.Nick = "" },
		want:   `{"theme":"dark","x":1}`, anyCase: true,
	})
}

func (f jsonMembers) TheyStayWithTheirElementOfAnArray(*testing.T) {
	const stored = `{"Devices":[{"Name":"a","X":1},{"Name":"b","X":2}],"Theme":"dark"}`
	devices := func(want string, edit func([]knownDevice) []knownDevice) jsonEdit {
		return jsonEdit{
			stored: stored, edit: func(s *knownSettings) { s.Devices = edit(s.Devices) }, want: `{"Devices":[` + want + `],"Theme":"dark"}`,
		}
	}
	f.requireEdits(
		devices(`{"Name":"a","X":1},{"Name":"c","X":2}`, func(d []knownDevice) []knownDevice { d[1].Name = "c"; return d }),
		devices(`{"Name":"b","X":2}`, func(d []knownDevice) []knownDevice { return d[1:] }),
		devices(`{"Name":"b","X":2},{"Name":"a","X":1}`, func(d []knownDevice) []knownDevice { slices.Reverse(d); return d }),
		devices(`{"Name":"c"},{"Name":"a","X":1},{"Name":"b","X":2}`, func(d []knownDevice) []knownDevice {
			return slices.Insert(d, 0, knownDevice{Name: "c"})
		}))
}

func (f jsonMembers) WhatTheCallerRemovedStaysRemoved(*testing.T) {
	f.requireEdits(jsonEdit{
		stored: `{"Rooms":{"HALL":{"Name":"a","X":1},"hall":{"Name":"b","X":2}},"Theme":"dark"}`,
		edit:   func(s *knownSettings) { delete(s.Rooms, "HALL") },
		want:   `{"Rooms":{"hall":{"Name":"b","X":2}},"Theme":"dark"}`,
	}, jsonEdit{
		stored: `{"Devices":[{"Name":"a"}],"Phone":{"Name":"a","X":1},"Theme":"dark","X":2,"nick":"al"}`,
		edit:   func(s *knownSettings) { s.Nick, s.Phone, s.Devices = "", nil, nil },
		want:   `{"Theme":"dark","X":2}`,
	})
}
