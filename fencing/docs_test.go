package fencing

import (
	"os"
	"strings"
	"testing"
)

// Users of other languages copy from the manual, so it must have what is tested.
func TestManualHasTheRealSQLAndLua(t *testing.T) {
	manual, err := os.ReadFile("../docs/fencing.md")
	if err != nil {
		t.Fatal(err)
	}
	lua, err := os.ReadFile("redisfence/fence.lua")
	if err != nil {
		t.Fatal(err)
	}
	for _, code := range []string{postgresSchema, postgresRaise, mysqlSchema, mysqlRaise, mysqlSelect, mysqlFindSpelling, sqliteSchema, sqliteRaise, string(lua)} {
		if !strings.Contains(string(manual), code) {
			t.Errorf("docs/fencing.md lacks:\n%s", code)
		}
	}
}
