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
      # Imports point down: postgresbatch, dbal, the dialects and stdsql, internal/sqlengine, inmemory,
      # repository, unitofwork, internal/txn, monitor, domain, internal/rootstate, repository/storage.
      # A file obeys every rule that matches it.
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
            - github.com/lockstep/lockstep/repository/storage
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
          list-mode: strict
          files: ["**/repository/storage/*.go", "!$test"]
          allow: [$gostd]
        above-the-stores:
          list-mode: lax
          files:
            - "**/unitofwork/*.go"
            - "**/repository/*.go"
            - "**/repository/{storage,eventlog,httpconflict,idempotent}/*.go"
            - "**/internal/{txn,observe,codec,mapper,hotkey,receipt}/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/lockstep/lockstep/inmemory, desc: the rules know no store }
        no-sql:
          list-mode: lax
          files:
            - "**/{unitofwork,repository,inmemory}/*.go"
            - "**/repository/{storage,eventlog,httpconflict,idempotent}/*.go"
            - "**/internal/{txn,observe,codec,mapper,hotkey,receipt}/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/jmoiron/sqlx, desc: SQL belongs to the SQL stores }
            - { pkg: github.com/Masterminds/squirrel, desc: SQL belongs to the SQL stores }
            - { pkg: github.com/lockstep/lockstep/internal/sqlengine, desc: imports point down }
            - { pkg: github.com/lockstep/lockstep/dbal, desc: imports point down }
            - { pkg: github.com/lockstep/lockstep/postgresbatch, desc: imports point down }
        engine-knows-no-dialect:
          list-mode: lax
          files: ["**/internal/sqlengine/*.go", "!$test"]
          deny:
            - { pkg: github.com/lockstep/lockstep/internal/sqlengine/, desc: the engine knows no database and no driver }
        dialects-know-no-driver:
          list-mode: lax
          files: ["**/internal/sqlengine/{postgres,sqlite,mariadb}/*.go", "!$test"]
          deny:
            - { pkg: github.com/lockstep/lockstep/internal/sqlengine/stdsql, desc: a dialect works on any Pool }
        sqlengine:
          list-mode: lax
          files: ["**/internal/sqlengine/**", "!$test"]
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
