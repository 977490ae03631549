//go:build slow

package main

import (
	"testing"

	"github.com/picketlock/picket/internal/testing/testdb"
)

func TestSlowOversellInPostgreSQL(t *testing.T) {
	checkRun(t, databaseFlags{postgres: testdb.PostgreSQL(t).DSN})
}

func TestSlowOversellInMariaDB(t *testing.T) {
	checkRun(t, databaseFlags{mariadb: testdb.MariaDB(t).DSN})
}
