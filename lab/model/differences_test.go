package model

import (
	"context"
	"slices"

	"github.com/lockstep/lockstep/repository"
)

// The stores may differ in these cases, so the actions steer round them.

// dropUnusedSerials drops what may have been loaded from an insert that then rolled
// back. Its id is free, and SQLite alone gives it out again.
func (w *world) dropUnusedSerials(ctx context.Context) {
	for slot, a := range w.held {
		if w.kind != repository.SerialKey || a.IsNew() {
			continue
		}
		if _, err := w.things.FindByID(ctx, a.ID()); err != nil {
			w.create(slot, 0)
		}
	}
}

// avoidDoubleFault keeps an insert from meeting both a taken id and a taken email,
// for which either error is right.
func (w *world) avoidDoubleFault(ctx context.Context, as ...*thing) {
	if slices.ContainsFunc(as, func(a *thing) bool {
		_, err := w.things.FindByID(ctx, a.ID())
		return a.IsNew() && err == nil
	}) {
		for _, a := range as {
			a.Email = nil
		}
	}
}

// avoidHandover keeps a batch from passing a unique value from one of its rows to
// another. That works if the giver is written first, and on postgresbatch the plan
// chooses the order.
func (w *world) avoidHandover(ctx context.Context, as []*thing) {
	for _, a := range as {
		if a.Email == nil {
			continue
		}
		owner, err := w.things.FindOne(ctx, repository.Eq("email", a.Email))
		if err == nil && slices.ContainsFunc(as, func(other *thing) bool { return other != a && other.ID() == owner.ID() }) {
			a.Email = nil
		}
	}
}
