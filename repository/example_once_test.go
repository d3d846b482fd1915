package repository_test

import "fmt"

func ExampleWriteRepository_UpdateOnce() {
	_, accounts := bank()
	for _, key := range []string{"payment-17", "payment-17", "payment-18"} {
		a := must(accounts.UpdateOnce(ctx, key, "1", func(a *Account) error {
			a.Balance -= 100
			return nil
		}))
		fmt.Println(key, "leaves", a.Balance)
	}
	// Output:
	// payment-17 leaves 900
	// payment-17 leaves 900
	// payment-18 leaves 800
}
