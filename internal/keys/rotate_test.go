package keys

import (
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func wantVersion(t *testing.T, path, version string) {
	t.Helper()
	if text, err := os.ReadFile(path); !strings.Contains(string(text), `"version": `+version) {
		t.Fatalf("want version %s, got %s, %v", version, text, err)
	}
}

func TestBothSecretsWorkUntilTheOldIsRetired(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.json")
	old, err := Add(path, Key{Name: "shop", Role: Lock})
	if err != nil {
		t.Fatal(err)
	}
	wantVersion(t, path, "1")
	if Retire(path, "shop") == nil {
		t.Fatal("a key's only secret was retired")
	}
	current, err := Rotate(path, "shop")
	if err != nil {
		t.Fatal(err)
	}
	wantVersion(t, path, "2")
	if _, err := Rotate(path, "shop"); err == nil || !strings.Contains(err.Error(), "keys retire") {
		t.Fatalf("a second rotation, which would drop a secret in use, got %v", err)
	}
	ring, err := Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	works := func(secret string) bool {
		key, ok := ring.Lookup(secret)
		return ok && key.Name == "shop"
	}
	if !works(old) || !works(current) {
		t.Fatalf("during the rotation, the old secret works: %t; the new: %t", works(old), works(current))
	}
	if err := Retire(path, "shop"); err != nil {
		t.Fatal(err)
	}
	wantVersion(t, path, "1")
	if ring.Reload(); works(old) || !works(current) {
		t.Fatalf("afterwards, the old secret works: %t; the new: %t", works(old), works(current))
	}
}

func TestQuotasAreStored(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.json")
	if _, err := Add(path, Key{Name: "shop", Role: Lock, Quotas: Quotas{MaxClaims: 5, Rate: 0.5}}); err != nil {
		t.Fatal(err)
	}
	wantVersion(t, path, "2")
	for _, bad := range []Quotas{{MaxClaims: -1}, {MaxWaits: -1}, {Rate: math.NaN()}, {Rate: math.Inf(1)}} {
		if ChangeQuotas(path, "shop", func(q *Quotas) { *q = bad }) == nil {
			t.Errorf("%+v was stored", bad)
		}
	}
	if err := ChangeQuotas(path, "shop", func(q *Quotas) { q.MaxWaits = 7 }); err != nil {
		t.Fatal(err)
	}
	if list, err := List(path); err != nil || list[0].Quotas != (Quotas{5, 7, 0.5}) {
		t.Fatalf("got %+v, %v", list, err)
	}
}
