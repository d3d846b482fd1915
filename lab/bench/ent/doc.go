// Package ent is the client that ent generates from ./schema, for the benchmark.
// After go generate, go mod tidy drops the generator's dependencies again.
package ent

//go:generate go run -mod=mod generate.go
