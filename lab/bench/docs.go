package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// The page has a place for the machine and one for each section that it shows, between
// <!-- bench:NAME --> and <!-- /bench:NAME -->.
const page, picture = "performance.md", "performance.svg"

// inDocs returns the workloads whose sections the page shows.
func inDocs(dir string, all []workload) []workload {
	return slices.DeleteFunc(all, func(w workload) bool { return errOf(filled(dir, map[string]string{w.section: ""})) != nil })
}

// checkDocs refuses, before anything is timed, a run that could not fill its places.
func checkDocs(dir string, o *options, chosen []workload) error {
	if o.only.String() != "" {
		return errors.New("-docs needs every contender: leave out -only")
	}
	places := map[string]string{"machine": ""}
	for _, w := range chosen {
		places[w.section] = ""
	}
	for _, w := range workloads() {
		if _, partly := places[w.section]; partly && !o.run.MatchString(w.path()) {
			return fmt.Errorf("-docs needs whole sections: use -run ^%s/", w.section)
		}
	}
	return errOf(filled(dir, places))
}

func writeDocs(dir, machine string, results []*result) error {
	sections := map[string][]*result{}
	for _, r := range results {
		sections[r.section] = append(sections[r.section], r)
	}
	places := map[string]string{"machine": machine + "\n"}
	for name, results := range sections {
		table := summary(results)
		for i, row := range table {
			table[i] = row[:len(row)-1] // the goals are no business of the manual's
		}
		places[name] = table.markdown()
	}
	text, err := filled(dir, places)
	if err != nil {
		return err
	}
	if results := sections[headlineSection]; results != nil {
		if err := os.WriteFile(filepath.Join(dir, picture), []byte(chart(verdicts(results))), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, page), []byte(text), 0o644)
}

// filled returns the page with new text in the given places.
func filled(dir string, places map[string]string) (string, error) {
	content, err := os.ReadFile(filepath.Join(dir, page))
	if err != nil {
		return "", err
	}
	text := string(content)
	for name, body := range places {
		opening, closing := "<!-- bench:"+name+" -->", "<!-- /bench:"+name+" -->"
		before, rest, _ := strings.Cut(text, opening)
		if _, after, found := strings.Cut(rest, closing); found {
			text = before + opening + "\n\n" + body + "\n" + closing + after
		} else {
			err = errors.Join(err, fmt.Errorf("%s lacks %s and %s", page, opening, closing))
		}
	}
	return text, err
}

// describeMachine says where and how the figures were measured.
func describeMachine(ctx context.Context, dsn string, o *options) (string, error) {
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	var postgres string
	err = conn.QueryRow(ctx, `SELECT format('PostgreSQL %s on the same machine, with fsync %s and synchronous_commit %s',
		split_part(current_setting('server_version'), ' ', 1), current_setting('fsync'), current_setting('synchronous_commit'))`).Scan(&postgres)
	if err != nil {
		return "", err
	}

	processor := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // Linux only
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		processor = string(model[1])
	}
	var versions []string
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range build.Deps {
			if slices.Contains([]string{"gorm.io/gorm", "entgo.io/ent", "github.com/uptrace/bun", "xorm.io/xorm", "github.com/jackc/pgx/v5", "github.com/lib/pq"}, dep.Path) {
				versions = append(versions, filepath.Base(strings.TrimSuffix(dep.Path, "/v5"))+" "+dep.Version)
			}
		}
	}
	return fmt.Sprintf("%d cores of %s, %s, %s.\n%s.\n%s.\n%d connections for each contender; medians of %d turns, of %v in the headline.",
		runtime.NumCPU(), processor, runtime.GOOS, runtime.Version(), postgres, strings.Join(versions, ", "), poolSize, o.rounds, o.turn), nil
}
