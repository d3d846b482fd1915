version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - rowserrcheck
    - unconvert
  exclusions:
    presets:
      - std-error-handling
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      # Imports point down: postgresbatch, dbal, internal/sqlstore, inmemory, repository,
      # repository/storage, unitofwork, monitor, domain. A file obeys every rule that matches it.
      rules:
        library:
          list-mode: strict
          files:
            - $all
            - "!$test"
            - "!**/examples/**"
            - "!**/lab/**"
            - "!**/internal/testdb/**"
            - "!**/repository/otelobserver/**"
            - "!**/repository/storetest/**"
          allow:
            - $gostd
            - github.com/lockstep/lockstep
            - github.com/google/uuid
            - github.com/jmoiron/sqlx
            - github.com/Masterminds/squirrel
        storetest:
          list-mode: lax
          files: ["**/repository/storetest/**", "!$test"]
          deny:
            - { pkg: github.com/lib/pq, desc: the caller chooses the driver }
            - { pkg: github.com/jackc, desc: the caller chooses the driver }
            - { pkg: github.com/go-sql-driver, desc: the caller chooses the driver }
            - { pkg: modernc.org, desc: the caller chooses the driver }
            - { pkg: go.opentelemetry.io, desc: only otelobserver depends on OpenTelemetry }
        domain:
          list-mode: strict
          files: ["**/domain/*.go", "**/internal/rootstate/*.go", "!$test", "!**/examples/**"]
          allow:
            - $gostd
            - github.com/google/uuid
            - github.com/lockstep/lockstep/internal/rootstate
        monitor:
          list-mode: strict
          files: ["**/monitor/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/lockstep/lockstep/domain
        unitofwork:
          list-mode: lax
          files: ["**/unitofwork/*.go", "**/internal/txn/*.go", "**/internal/observe/*.go", "!$test"]
          deny:
            - { pkg: github.com/lockstep/lockstep/repository$, desc: imports point down }
        storage:
          list-mode: lax
          files: ["**/repository/storage/*.go", "!$test"]
          deny:
            - { pkg: github.com/lockstep/lockstep/repository$, desc: stores see rows and never aggregates }
        above-the-stores:
          list-mode: lax
          files:
            - "**/unitofwork/*.go"
            - "**/repository/*.go"
            - "**/repository/{storage,eventlog,httpconflict}/*.go"
            - "**/internal/{txn,observe,scoped,codec}/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/lockstep/lockstep/inmemory, desc: the rules know no store }
        no-sql:
          list-mode: lax
          files:
            - "**/{unitofwork,repository,inmemory}/*.go"
            - "**/repository/{storage,eventlog,httpconflict}/*.go"
            - "**/internal/{txn,observe,scoped,codec}/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/jmoiron/sqlx, desc: SQL belongs to the SQL stores }
            - { pkg: github.com/Masterminds/squirrel, desc: SQL belongs to the SQL stores }
            - { pkg: github.com/lockstep/lockstep/internal/sqlstore, desc: imports point down }
            - { pkg: github.com/lockstep/lockstep/dbal, desc: imports point down }
            - { pkg: github.com/lockstep/lockstep/postgresbatch, desc: imports point down }
        sqlstore:
          list-mode: lax
          files: ["**/internal/sqlstore/*.go", "!$test"]
          deny:
            - { pkg: github.com/lockstep/lockstep/repository$, desc: stores see rows and never aggregates }
            - { pkg: github.com/lockstep/lockstep/dbal, desc: imports point down }
            - { pkg: github.com/lockstep/lockstep/postgresbatch, desc: imports point down }
        dbal:
          list-mode: lax
          files: ["**/dbal/*.go", "!$test"]
          deny:
            - { pkg: github.com/lockstep/lockstep/postgresbatch, desc: imports point down }

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
