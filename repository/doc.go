// Package repository loads and saves aggregates so that no update is lost.
//
// Each row carries a version, and each aggregate remembers the rows that it was loaded
// from. A save writes what was changed, and only if the stored aggregate is still that
// one; otherwise it is a conflict, and writes nothing.
//
//	type Account struct {
//		domain.Root[Account]
//		Owner   string `db:"owner"`
//		Balance int64  `db:"balance"`
//	}
//
//	accounts, err := repository.New(store, repository.Mapping[Account]{Table: "accounts"}, nil)
//
// # Which call
//
//   - The server decides, from fresh state: [WriteRepository.Update], or
//     [WriteRepository.UpdateMany] for several. Both retry.
//   - A person decided, on a version they saw: [WriteRepository.UpdateAt] and
//     [WriteRepository.DeleteAt]. A conflict goes back to them.
//   - Several repositories at once: [WriteRepository.FindByID] and
//     [WriteRepository.Save] in a unitofwork.UnitOfWork.
//   - Many rows: [WriteRepository.BatchUpdate] and its family, and
//     [WriteRepository.All] to walk them.
//
// # Columns
//
// Each field needs a db tag, or db:"-" to be left out. It may be a Go scalar or a
// type named after one, a []byte, a time.Time, a uuid.UUID, any type that is both
// a sql.Scanner and a driver.Valuer, or a pointer to one of those, whose nil is
// NULL. The fields of embedded structs count too. After the column's name a tag
// may have these options:
//
//	json        the value is stored as JSON
//	array       the slice is an array, or JSON where the database has none
//	insertonly  an update leaves the column alone
//	readonly    the database's own: never written, and read back after a save
//
// An insert writes every writable column, zero or not, so none gets its default.
// Make created_at readonly, and set updated_at in [Mapping.BeforeSave]. A nil slice
// is NULL, or an empty array where the column cannot be NULL.
//
// For private fields see [Via], and for collections in tables of their own, [Child].
package repository
