package project

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// manual returns the README and the pages under docs/.
func manual(t *testing.T) []string {
	return slices.DeleteFunc(files(t, ".md"), func(page string) bool {
		return page != "README.md" && path.Dir(page) != "docs"
	})
}

// A user who looks something up has no use for a test's name.
func TestOnlyTwoPagesNameTests(t *testing.T) {
	// A Go example may declare a test of the user's own.
	testName := regexp.MustCompile(`(func )?\b(?:Test|Fuzz|Benchmark)[A-Z]\w*`)
	for _, page := range manual(t) {
		if page == "docs/guarantees.md" || page == "docs/architecture.md" {
			continue
		}
		for _, m := range testName.FindAllStringSubmatch(read(t, page), -1) {
			if m[1] == "" {
				t.Errorf("%s names %s: move that to docs/guarantees.md", page, m[0])
			}
		}
	}
}

func TestReleaseArchiveHasWhatItsPagesLinkTo(t *testing.T) {
	listed := strings.Fields(read(t, "scripts/release-files"))
	archived := func(file string) bool {
		return slices.ContainsFunc(listed, func(entry string) bool { return strings.HasPrefix(file+"/", entry+"/") })
	}
	if !archived("README.md") {
		t.Fatal("scripts/release-files lacks README.md")
	}
	link := regexp.MustCompile(`\]\(([^):#]+)[)#]`)
	for _, page := range files(t, ".md") {
		if !archived(page) {
			continue
		}
		for _, m := range link.FindAllStringSubmatch(read(t, page), -1) {
			if target := path.Join(path.Dir(page), m[1]); !archived(target) {
				t.Errorf("%s links to %s: add that to scripts/release-files", page, target)
			}
		}
	}
}
