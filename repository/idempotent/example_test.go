package idempotent_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
	"github.com/lockstep/lockstep/repository/httpconflict"
	"github.com/lockstep/lockstep/repository/idempotent"
)

type Account struct {
	domain.Root[Account]
	Balance int64 `db:"balance"`
}

func (a *Account) Withdraw(amount int64) error {
	if amount > a.Balance {
		return errors.New("insufficient funds")
	}
	a.Balance -= amount
	return nil
}

var ctx = context.Background()

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

var accountMapping = repository.Mapping[Account]{Table: "accounts", Key: repository.IntegerKey}

// bank has account "1", which holds 1000.
func bank() (*inmemory.Store, *repository.WriteRepository[Account]) {
	store := inmemory.New()
	accounts := must(repository.New(store, accountMapping, nil))
	return store, must(accounts, accounts.Save(ctx, &Account{domain.NewRoot[Account]("1"), 1000}))
}

func ExampleRun() {
	store, accounts := bank()
	for _, amount := range []int64{800, 800, 5} {
		fmt.Println(idempotent.Run(ctx, store, "payment-17", amount, func(ctx context.Context) (int64, error) {
			a, err := accounts.Update(ctx, "1", func(a *Account) error { return a.Withdraw(amount) })
			if err != nil {
				return 0, err
			}
			return a.Balance, nil
		}))
	}
	// Output:
	// 200 <nil>
	// 200 <nil>
	// 0 the idempotency key was used for another command
}

func ExampleHandler() {
	store, accounts := bank()
	withdraw := httpconflict.Handler(func(w http.ResponseWriter, r *http.Request) error {
		a, err := accounts.Update(r.Context(), "1", func(a *Account) error { return a.Withdraw(100) })
		if err == nil {
			_, err = fmt.Fprint(w, a.Balance, " left")
		}
		return err
	}, nil)
	signedIn := func(*http.Request) string { return "ann" }
	handler := idempotent.Handler(store, signedIn, withdraw)

	for _, key := range []string{"first", "first", "second"} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/withdrawals", nil)
		r.Header.Set("Idempotency-Key", key)
		handler.ServeHTTP(w, r)
		fmt.Println(key, w.Code, w.Body)
	}
	// Output:
	// first 200 900 left
	// first 200 900 left
	// second 200 800 left
}

func ExampleSweep() {
	store, accounts := bank()
	must(accounts.UpdateOnce(ctx, "payment-17", "1", func(a *Account) error { return a.Withdraw(800) }))
	fmt.Println(idempotent.Sweep(ctx, store, time.Now().Add(-24*time.Hour)))
	fmt.Println(idempotent.Sweep(ctx, store, time.Now().Add(time.Second)))
	// Output:
	// 0 <nil>
	// 1 <nil>
}
