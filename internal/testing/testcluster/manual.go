package testcluster

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// CodeBlocks returns the fenced blocks of one language in Markdown text.
func CodeBlocks(markdown, language string) (blocks []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(markdown, -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// Recipe returns the shell blocks under a heading of a page, and fails the test
// unless there are count of them.
func Recipe(t testing.TB, page, heading string, count int) []string {
	t.Helper()
	text, err := os.ReadFile(page)
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(text), "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	blocks := CodeBlocks(section, "sh")
	if len(blocks) != count {
		t.Fatalf("%s has %d shell blocks under %q, and this test runs %d", page, len(blocks), heading, count)
	}
	return blocks
}
