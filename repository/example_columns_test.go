package repository_test

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/lockstep/lockstep/domain"
	"github.com/lockstep/lockstep/inmemory"
	"github.com/lockstep/lockstep/repository"
)

func ExampleConvert() {
	type Host struct {
		domain.Root[Host]
		Address netip.Addr   `db:"address"`
		Gateway *netip.Addr  `db:"gateway"`
		Peers   []netip.Addr `db:"peers,array"`
	}
	hosts := must(repository.New(inmemory.New(), repository.Mapping[Host]{
		Table: "hosts", Key: repository.SerialKey,
		Types: []repository.Type{repository.Convert(netip.Addr.String, netip.ParseAddr)},
	}, nil))
	address := netip.MustParseAddr("192.0.2.1")
	check(hosts.Save(ctx, &Host{Address: address, Peers: []netip.Addr{address.Next()}}))

	host := must(hosts.FindOne(ctx, repository.Eq("address", address)))
	fmt.Println(host.Address, host.Gateway, host.Peers)
	// Output: 192.0.2.1 <nil> [192.0.2.2]
}

func ExampleMapping_prefix() {
	type Address struct {
		Street string `db:"street"`
		City   string `db:"city"`
	}
	type Invoice struct {
		domain.Root[Invoice]
		Billing  Address  `db:"billing_,prefix"`
		Shipping *Address `db:"shipping_,prefix"`
	}
	invoices := must(repository.New(inmemory.New(), repository.Mapping[Invoice]{Table: "invoices", Key: repository.SerialKey}, nil))
	check(invoices.Save(ctx, &Invoice{Billing: Address{"1 Quay", "Cork"}}))

	invoice := must(invoices.FindOne(ctx, repository.Eq("billing_city", "Cork"), repository.IsNull("shipping_city")))
	fmt.Println(invoice.Billing, invoice.Shipping)
	// Output: {1 Quay Cork} <nil>
}

func ExampleMapping_date() {
	type Invoice struct {
		domain.Root[Invoice]
		Due time.Time `db:"due,date"`
	}
	invoices := must(repository.New(inmemory.New(), repository.Mapping[Invoice]{Table: "invoices", Key: repository.SerialKey}, nil))
	invoice := &Invoice{Due: time.Date(2024, 9, 18, 0, 30, 0, 0, time.FixedZone("CEST", 2*60*60))}
	check(invoices.Save(ctx, invoice))
	fmt.Println(invoice.Due)
	// Output: 2024-09-18 00:00:00 +0000 UTC
}
