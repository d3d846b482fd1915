// Package docs holds the manual, and tests that its code compiles and its links lead somewhere.
package docs

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/lockstep/lockstep/"

// prelude is what a page's snippets may take for granted.
const prelude = `
type Account struct {
	domain.Root[Account]
	Owner, Email string
	Balance      int64
}

func (a *Account) Withdraw(int64) error { return nil }
func (a *Account) Deposit(int64)        {}

var (
	db       *sqlx.DB
	store    *postgresbatch.Store
	accounts *repository.WriteRepository[Account]
	uow      *unitofwork.UnitOfWork
)
`

var importable = []string{
	"context", "database/sql", "encoding/json", "errors", "fmt", "log/slog", "net/http", "os", "strings", "testing", "time",
	"github.com/jmoiron/sqlx", "github.com/stretchr/testify/require",
	module + "dbal", module + "domain", module + "inmemory", module + "migrations", module + "monitor", module + "postgresbatch",
	module + "repository", module + "repository/eventlog", module + "repository/httpconflict",
	module + "repository/idempotent", module + "repository/storetest", module + "unitofwork",
}

var goBlock = regexp.MustCompile("(?s)```go\n(.*?)```")

func pages(t *testing.T) map[string]string {
	t.Helper()
	texts := map[string]string{}
	for _, pattern := range []string{"*.md", "../*.md", "../examples/*/*.md"} {
		names, err := filepath.Glob(pattern)
		require.NoError(t, err)
		for _, name := range names {
			text, err := os.ReadFile(name)
			require.NoError(t, err)
			texts[name] = string(text)
		}
	}
	return texts
}

// withImports makes a file of declarations.
func withImports(t *testing.T, declarations string) string {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), "", "package p\n"+declarations, parser.SkipObjectResolution)
	require.NoError(t, err)
	imports := map[string]bool{}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			name := fmt.Sprint(selector.X)
			if i := slices.IndexFunc(importable, func(p string) bool { return path.Base(p) == name }); i >= 0 {
				imports[fmt.Sprintf("%q", importable[i])] = true
			} else if name == "sq" {
				imports[`sq "github.com/Masterminds/squirrel"`] = true
			}
		}
	}
	text := "package p\n"
	for spec := range imports {
		text += "import " + spec + "\n"
	}
	return text + declarations
}

// goOn runs the go command on one source file, in this module.
func goOn(t *testing.T, command, source string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "snippets.go")
	require.NoError(t, os.WriteFile(file, []byte(source), 0o600))
	out, err := exec.CommandContext(t.Context(), "go", command, file).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestEverySnippetCompiles(t *testing.T) {
	for name, text := range pages(t) {
		var declarations string
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			if !strings.HasPrefix(block[1], "package main") {
				declarations += block[1]
			}
		}
		if declarations == "" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			goOn(t, "build", withImports(t, prelude+declarations))
		})
	}
}

func TestTheREADMEsProgramPrintsWhatItSays(t *testing.T) {
	program := goBlock.FindStringSubmatch(pages(t)["../README.md"])[1]
	var want string
	for _, line := range regexp.MustCompile(`// prints: (.*\n)`).FindAllStringSubmatch(program, -1) {
		want += line[1]
	}
	require.NotEmpty(t, want)
	require.Equal(t, want, goOn(t, "run", program))
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	link := regexp.MustCompile(`\]\(([^)#:]+)(?:#([^)]+))?\)`)
	for name, text := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(name), match[1])
			_, err := os.Stat(target)
			require.NoError(t, err, "in %s", name)
			if anchor := match[2]; anchor != "" {
				page, err := os.ReadFile(target)
				require.NoError(t, err)
				require.Regexp(t, `(?im)^#+ `+strings.ReplaceAll(anchor, "-", "[ -]")+`$`, string(page), "in %s", name)
			}
		}
	}
}
