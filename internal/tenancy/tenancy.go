// Package tenancy carries the tenant in a context.
package tenancy

import "context"

// A Tenant says whose rows a call may touch. Its zero value is nobody's.
type Tenant struct {
	Name string
	// All is set in place of a name.
	All bool
}

type contextKey struct{}

// With returns a context that carries the tenant.
func With(ctx context.Context, t Tenant) context.Context {
	return context.WithValue(ctx, contextKey{}, t)
}

// From returns the context's tenant.
func From(ctx context.Context) Tenant {
	t, _ := ctx.Value(contextKey{}).(Tenant)
	return t
}
