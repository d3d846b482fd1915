package format_test

import (
	"io/fs"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/internal/testdb"
	"github.com/lockstep/lockstep/migrations"
	"github.com/lockstep/lockstep/repository/eventlog"
)

func TestFormat1AppearsInTheFeedOnceThatIsMigrated(t *testing.T) {
	onEveryDatabase(t, func(t *testing.T, db database) {
		ctx := t.Context()
		var refusal error
		for _, err := range db.log.ReadAll(ctx, 0) {
			refusal = err
		}
		require.ErrorContains(t, refusal, "migrations.EventLog")
		// Its time is before that of the stream's first.
		_, err := db.log.Append(ctx, "format_test.Order-1", 2, eventlog.Event{Type: "Backdated", Time: newYear})
		require.NoError(t, err)

		files, err := migrations.EventLog(db.dialect)
		require.NoError(t, err)
		names, err := fs.Glob(files, "*.up.sql")
		require.NoError(t, err)
		for _, name := range names[2:] {
			text, err := fs.ReadFile(files, name)
			require.NoError(t, err)
			testdb.Exec(t, db.DB, string(text))
		}

		before := db.cells(t)
		want, got := map[string][]eventlog.Event{}, map[string][]eventlog.Event{}
		for stream := range streams() {
			for e, err := range db.log.Read(ctx, stream, 0) {
				require.NoError(t, err)
				want[stream] = append(want[stream], e)
			}
		}
		var position int64
		for e, err := range db.log.ReadAll(ctx, 0) {
			require.NoError(t, err)
			position++
			require.Equal(t, position, e.Position)
			e.Position = 0
			got[e.Stream] = append(got[e.Stream], e)
		}
		require.Equal(t, want, got)
		for _, cell := range db.changedSince(t, before) {
			require.Regexp(t, `^events\[.*\]\.feed_position$`, cell)
		}
	})
}
