// Package httpconflict carries optimistic locking across HTTP: it turns the
// library's errors into responses, and aggregates into entity tags.
//
// # Errors
//
// [Write] answers with RFC 9457 problem JSON, which never shows SQL, a driver's
// text or a package path. [Handler] does that for a function that returns errors.
//
//	conflict, duplicate, locked row   409
//	not found                         404
//	invalid id or value               400
//	foreign key or CHECK              422
//	no tenant                         500
//	unknown outcome                   500, saying that the change may have been saved
//	*Error                            its own status
//
// # Conditional requests
//
// An editor reads in one request and writes in a later one, so the version has
// to travel with it. [NotModified] sends it in the [ETag], with a digest of the
// stored state. [Update] and [Delete] take that back from If-Match, as RFC 9110 and
// RFC 6585 lay down. A tag without a digest is checked as a version:
//
//	If-Match: "3"        writes only at version 3, else 412
//	If-Match: "3", "4"   writes only at one of them, else 412
//	If-Match: *          writes at any version
//	no If-Match          428, unless Config.Optional is set
//	unreadable           400, or 431 past MaxHeaderBytes; never a write
//
// A missing aggregate is 404 whatever the header asks for. For a version that
// travels in the body instead, call the repository's UpdateAt: stale is then 409.
package httpconflict
