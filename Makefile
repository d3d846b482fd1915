MODULES := . $(patsubst %/go.mod,%,$(wildcard repository/*/go.mod */go.mod))
GOLANGCI_LINT ?= golangci-lint

# The race detector needs cgo, and cgo a C compiler.
RACE = $(shell [ "$$(go env CGO_ENABLED)" = 1 ] && command -v "$$(go env CC)" >/dev/null && echo -race)

# $(call each,COMMAND) runs COMMAND in every module, and fails if any run did.
each = status=0; for module in $(MODULES); do (cd $$module && $(1)) || status=1; done; exit $$status

.PHONY: help test test-faults check-install lint bench bin/withdb

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

test: bin/withdb ## Test every module on LOCKSTEP_POSTGRES_DSN, or else a throwaway PostgreSQL (ARGS: flags for go test)
	LOCKSTEP_REQUIRE_DB=1 bin/withdb sh -c '$(call each,go test $(RACE) -count=1 -timeout=30m "$$@" ./...)' sh $(ARGS)

test-faults: bin/withdb ## Run the crash soak, the failovers and the other fault tests at full size
	LOCKSTEP_REQUIRE_DB=1 LOCKSTEP_FAULTS=full bin/withdb go -C lab test -p=1 -count=1 -timeout=2h -v $(ARGS) ./faults ./mariadb ./model

check-install: ## Install the last commit outside the checkout, from git and from module zips
	.ci/check-install

lint: ## Run gofmt, go vet and golangci-lint on every module
	@files=$$(gofmt -l .) && [ -z "$$files" ] || { echo "gofmt would change: $$files"; exit 1; }
	$(call each,go vet ./...)
	$(call each,$(GOLANGCI_LINT) run --allow-parallel-runners ./...)

bench: ## Time lockstep beside its peers on a throwaway PostgreSQL (ARGS=-h lists the flags)
	go -C lab run ./bench $(ARGS)

bin/withdb:
	go -C lab build -o ../$@ ./cmd/withdb
