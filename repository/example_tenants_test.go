package repository_test

import (
	"errors"
	"fmt"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
)

// branches returns a repository in which the tenants acme and zeta each have an account 1.
func branches() *repository.WriteRepository[Account] {
	accounts := must(repository.New(inmemory.New(), repository.Mapping[Account]{
		Table: "accounts", Key: repository.IntegerKey, Tenant: "tenant_id",
	}, nil))
	check(accounts.Save(repository.WithTenant(ctx, "acme"), &Account{Root: domain.NewRoot[Account]("1"), Balance: 100}))
	check(accounts.Save(repository.WithTenant(ctx, "zeta"), &Account{Root: domain.NewRoot[Account]("1"), Balance: 200}))
	return accounts
}

func ExampleWithTenant() {
	accounts := branches()
	fmt.Println(must(accounts.FindByID(repository.WithTenant(ctx, "zeta"), "1")).Balance)
	_, err := accounts.FindByID(ctx, "1")
	fmt.Println(errors.Is(err, domain.ErrNoTenant))
	// Output:
	// 200
	// true
}

func ExampleAllTenants() {
	accounts := branches()
	fmt.Println(accounts.UpdateEach(repository.AllTenants(ctx), func(a *Account) error {
		a.Balance -= 5
		return nil
	}))
	fmt.Println(must(accounts.FindByID(repository.WithTenant(ctx, "acme"), "1")).Balance)
	// Output:
	// 2 <nil>
	// 95
}

func ExampleWriteRepository_Restore() {
	accounts := must(repository.New(inmemory.New(), repository.Mapping[Account]{Table: "accounts", Key: repository.SerialKey, SoftDelete: "deleted_at"}, nil))
	a := &Account{Owner: "ann"}
	check(accounts.Save(ctx, a))
	check(accounts.Delete(ctx, a))
	fmt.Println(must(accounts.Count(ctx)), "live of", must(accounts.Count(ctx, repository.WithDeleted())))
	a = must(accounts.Restore(ctx, a.ID(), nil))
	fmt.Println(a.Owner, "is back at version", a.Version())
	// Output:
	// 0 live of 1
	// ann is back at version 3
}
