package storetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/repository"
)

type tenantModel struct{ *fixture }

// A modelBill is what a tenant's bill has to be.
type modelBill struct {
	version, total int64
	items          []billItem
	deleted        bool
}

// A modelStep is one random operation's input, and the model of its tenant's bills.
type modelStep struct {
	*billing
	ctx   context.Context
	bills map[billID]modelBill
	id    billID
	next  modelBill
}

func (s *modelStep) decide(b *bill) error {
	b.Total, b.Items = s.next.total, slices.Clone(s.next.items)
	return nil
}

func (s *modelStep) with(root domain.Root[bill]) *bill {
	return &bill{Root: root, Total: s.next.total, Items: slices.Clone(s.next.items)}
}

func (s *modelStep) isLive(id billID) bool { return s.bills[id].version > 0 && !s.bills[id].deleted }

// expect applies a change to the model if ok, and else returns the refusal.
func (s *modelStep) expect(ok bool, refusal error, change func(billID), ids ...billID) error {
	if !ok {
		return refusal
	}
	for _, id := range ids {
		change(id)
	}
	return nil
}

func (s *modelStep) write(id billID) {
	s.bills[id] = modelBill{version: s.bills[id].version + 1, total: s.next.total, items: s.next.items}
}

func (s *modelStep) remove(id billID) {
	if old := s.bills[id]; s.mapping.SoftDelete != "" {
		s.bills[id] = modelBill{old.version + 1, old.total, old.items, true}
	} else {
		delete(s.bills, id)
	}
}

// run makes an operation on the store and on the model, and returns the errors of both.
func (s *modelStep) run(operation int) (got, want error) {
	ctx, id, old, live := s.ctx, s.id, s.bills[s.id], s.isLive(s.id)
	restored := s.with(domain.RestoreRoot(id, old.version))
	switch operation {
	case 0, 1:
		return s.Save(ctx, s.with(domain.NewRoot(id))), s.expect(old.version == 0, domain.ErrConflict, s.write, id)
	case 2:
		return errorOf(s.Update(ctx, id, s.decide)), s.expect(live, domain.ErrNotFound, s.write, id)
	case 3:
		return s.Save(ctx, restored), s.expect(live, domain.ErrConflict, s.write, id)
	case 4:
		return s.Delete(ctx, restored), s.expect(live, domain.ErrConflict, s.remove, id)
	case 5:
		return s.DeleteAt(ctx, id, old.version, nil), s.expect(live, domain.ErrNotFound, s.remove, id)
	case 6:
		return errorOf(s.UpdateOrCreate(ctx, id, blank[bill], s.decide)), s.expect(!old.deleted, domain.ErrNotFound, s.write, id)
	case 7:
		delete(s.bills, id)
		return errorOf(s.ForceDelete(ctx, []billID{id})), nil
	case 8:
		ids := slices.DeleteFunc(slices.Collect(maps.Keys(s.bills)), func(id billID) bool { return !s.isLive(id) })
		return errorOf(s.UpdateEach(ctx, s.decide)), s.expect(true, nil, s.write, ids...)
	case 9:
		ids := slices.Compact([]billID{id, "0"})
		got = errorOf(s.UpdateMany(ctx, ids, func(bs []*bill) error { return errors.Join(s.decide(bs[0]), s.decide(bs[len(bs)-1])) }))
		return got, s.expect(live && s.isLive("0"), domain.ErrNotFound, s.write, ids...)
	case 10:
		if s.f.createTenantTable == nil { // a foreign table takes no upsert
			return s.ForceUpsert(ctx, []*bill{s.with(domain.NewRoot(id))}), s.expect(true, nil, s.write, id)
		}
	case 11:
		if s.mapping.SoftDelete != "" {
			return errorOf(s.Restore(ctx, id, s.decide)), s.expect(old.version > 0, domain.ErrNotFound, s.write, id)
		}
	}
	return nil, nil
}

func listModel(bills map[billID]modelBill, withDeleted bool) string {
	var bs []*bill
	for _, id := range slices.Sorted(maps.Keys(bills)) {
		if b := bills[id]; withDeleted || !b.deleted {
			bs = append(bs, &bill{Root: domain.RestoreRoot(id, b.version), Total: b.total, Items: b.items})
		}
	}
	return listBills(bs)
}

func (f tenantModel) run(seed uint64, softDelete string) {
	t, random := f.t, rand.New(rand.NewPCG(seed, seed))
	r := f.billing("{name}", softDelete, repository.Config{})
	ctxs, model := []context.Context{r.acme, r.zeta}, []map[billID]modelBill{{}, {}}
	for n := range 150 {
		tenant, operation, unit := random.IntN(2), random.IntN(12), random.IntN(5)
		s := modelStep{billing: r, ctx: ctxs[tenant], bills: maps.Clone(model[tenant]), id: billID(fmt.Sprint(random.IntN(3)))}
		s.next.total = random.Int64N(2) // so that the tenants' rows are often alike
		for _, sku := range random.Perm(3)[:random.IntN(4)] {
			s.next.items = append(s.next.items, billItem{fmt.Sprint(sku), random.Int64N(2)})
		}
		var got, want error
		work := func(ctx context.Context) {
			s.ctx = ctx
			got, want = s.run(operation)
		}
		switch unit {
		case 0:
			f.rollBack(s.ctx, work)
		case 1:
			f.commit(s.ctx, work)
		default:
			work(s.ctx)
		}
		if unit != 0 {
			model[tenant] = s.bills
		}
		step := fmt.Sprintf("step %d: operation %d by tenant %d on %s", n, operation, tenant, s.id)
		require.ErrorIs(t, got, want, step)
		require.Equal(t, listModel(model[tenant], false), r.list(ctxs[tenant]), step)
		require.Equal(t, listModel(model[1-tenant], true), r.list(ctxs[1-tenant], repository.WithDeleted()), step)
	}
}

func (f tenantModel) RandomOperationsMatchAModel(*testing.T) { f.run(1, "") }

func (f tenantModel) RandomOperationsMatchAModelWithSoftDelete(*testing.T) { f.run(2, "deleted_at") }
