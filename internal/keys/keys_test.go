package keys

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
	"golang.org/x/text/encoding/unicode"

	"github.com/picketlock/picket/internal/reload"
	"github.com/picketlock/picket/internal/testing/must"
)

// The fixture was written by `picket keys add`. It must open for ever.
const fixture = "testdata/format-1.json"

var fixtureKeys = map[string]Key{
	"picket_CODB743DRHGVVAVIN5YY6WZCPC": {Name: "ops", Role: Admin},
	"picket_RU6FDSQV7WLG7BKGEJ2SCFHUUK": {Name: "shop", Role: Lock, Prefixes: []string{"stock/", "订单:"}},
	"picket_MGJVFZ5SLGQAD2EOJEWCZAXR7Q": {Name: "prometheus", Role: Read},
}

var quiet = slog.New(slog.DiscardHandler)

func contents(path string) string { return string(must.Get(os.ReadFile(path))) }

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "keys.json")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFormat1OpensHoweverItWasSaved(t *testing.T) {
	text := contents(fixture)
	for name, text := range map[string]string{
		"as written":      text,
		"BOM and CRLF":    "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n"),
		"UTF-16":          must.Get(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)),
		"capitals":        strings.NewReplacer(`"admin"`, `"Admin"`, "7e9245f", "7E9245F").Replace(text),
		"blanks about it": "\n  " + text + "\n\n",
	} {
		ring, err := Open(save(t, text), quiet)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for secret, want := range fixtureKeys {
			if got, _ := ring.Lookup(secret); !cmp.Equal(got, &want) {
				t.Errorf("%s: got %+v, want %+v", name, got, want)
			}
		}
	}
}

// This fixture too must open for ever. The key shop is in the middle of a rotation.
func TestFormat2StillOpens(t *testing.T) {
	ring := must.Get(Open("testdata/format-2.json", quiet))
	shop := Key{Name: "shop", Role: Lock, Prefixes: []string{"stock/", "订单:"}, Quotas: Quotas{MaxClaims: 1000, MaxWaits: 50, Rate: 2.5}}
	for secret, want := range map[string]Key{
		"picket_TBK2QDBFOYQB4O245NYVYPDSR4": {Name: "ops", Role: Admin},
		"picket_2MAXMVUI7WYWLPBTFR6ZZQZZGK": shop, // the old secret
		"picket_472VCT2AJXUFCQ5IE5RGULCG4X": shop,
	} {
		if got, _ := ring.Lookup(secret); !cmp.Equal(got, &want) {
			t.Errorf("%s: got %+v, want %+v", secret, got, want)
		}
	}
}

func TestOnlyTheSecretOpensAKey(t *testing.T) {
	ring := must.Get(Open(fixture, quiet))
	const storedHash = "7e9245f55f755f400a92f36fea11da6574593179097812725e328109c36d2044"
	for _, secret := range []string{"", "ops", "picket_CODB743DRHGVVAVIN5YY6WZCP", storedHash} {
		if key, ok := ring.Lookup(secret); ok {
			t.Errorf("%q opened %s", secret, key.Name)
		}
	}
}

func TestDoubtfulFileIsRefusedAndLeftAlone(t *testing.T) {
	text := contents(fixture)
	prefixes := text[strings.Index(text, "[\n        \"stock/\"") : strings.Index(text, "      ],")+7]
	for _, c := range []struct{ old, replacement, want string }{
		{`"version": 1`, `"version": 2, "expiry": 1`, "upgrade picket"},
		{`"version": 1,`, ``, `needs "version"`},
		{`"prefixes"`, `"prefix"`, `"prefix"`},
		{prefixes, `[]`, "every lock or none"},
		{prefixes, `null`, "every lock or none"},
		{`"stock/"`, `""`, "every lock or none"},
		{`"stock/"`, `" stock/"`, "white space"},
		{`"role": "read"`, `"role": "root"`, "read, lock or admin"},
		{`"role": "read",`, ``, "needs a role"},
		{`"role": "read"`, `"role": "read", "role": "admin"`, "duplicate"},
		{`"shop"`, `"ops"`, "two keys are named"},
		{`"shop"`, `"my shop"`, "a name is"},
		{`7e9245`, ``, "64 hexadecimal digits"},
		{"7e9245f55f755f400a92f36fea11da6574593179097812725e328109c36d2044", "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855", "not empty"},
		{"7e9245f55f755f400a92f36fea11da6574593179097812725e328109c36d2044", "0a43e2c0e551aa085741764ae929758a4a65d7675be6c64645353ebdfba55f1d", "same secret"},
		{text[len(text)/2:], ``, "not a keys file"},
	} {
		bad := strings.Replace(text, c.old, c.replacement, 1)
		path := save(t, bad)
		_, openErr := Open(path, quiet)
		_, addErr := Add(path, Key{Name: "new", Role: Read})
		for _, err := range []error{openErr, addErr} {
			if err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), path) {
				t.Errorf("%q for %q: got %v, want the path and %q", c.replacement, c.old, err, c.want)
			}
		}
		if left := must.Get(os.ReadDir(filepath.Dir(path))); contents(path) != bad || len(left) != 1 {
			t.Errorf("%q for %q: the refused edit changed the folder: %v", c.replacement, c.old, left)
		}
	}
}

func TestEmptyFileTakesAKeyButServesNone(t *testing.T) {
	path := save(t, "")
	_, openErr := Open(path, quiet)
	_, listErr := List(path)
	for _, err := range []error{openErr, listErr} {
		if err == nil || !strings.Contains(err.Error(), "it is empty") {
			t.Errorf("got %v, want a refusal of the empty file", err)
		}
	}
	secret := must.Get(Add(path, Key{Name: "first", Role: Read}))
	if _, ok := must.Get(Open(path, quiet)).Lookup(secret); !ok || strings.Contains(contents(path), secret) {
		t.Errorf("found = %t; want the key found, and its secret absent from:\n%s", ok, contents(path))
	}
}

func TestRingFollowsEdits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "keys.json")
		old := must.Get(Add(path, Key{Name: "old", Role: Lock}))
		ring := must.Get(Open(path, quiet))
		added := must.Get(Add(path, Key{Name: "added", Role: Lock}))
		if err := Remove(path, "old"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(reload.Interval)
		_, hasOld := ring.Lookup(old)
		if _, hasAdded := ring.Lookup(added); hasOld || !hasAdded {
			t.Errorf("the removed key works = %t, the added one = %t", hasOld, hasAdded)
		}
		if err := Remove(path, "added"); err != nil {
			t.Fatal(err)
		}
		time.Sleep(reload.Interval)
		if _, ok := ring.Lookup(added); ok {
			t.Error("the last key outlived its removal")
		}
	})
}

func TestOverlappingEditsLoseNothing(t *testing.T) {
	// In the bubble, time passes only while every editor waits, so a slow disk
	// cannot use up their patience.
	synctest.Test(t, func(t *testing.T) {
		path := filepath.Join(t.TempDir(), "keys.json")
		var editors errgroup.Group
		for i := range 12 {
			editors.Go(func() error {
				_, err := Add(path, Key{Name: fmt.Sprint("k", i), Role: Read})
				return err
			})
		}
		if err := editors.Wait(); err != nil {
			t.Fatal(err)
		}
		if list := must.Get(List(path)); len(list) != 12 {
			t.Errorf("12 keys were added, and the file has %v", list)
		}
	})
}

func TestAbandonedEditIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		draft := save(t, "") + ".lock"
		must.Get(os.Create(draft)).Close()
		_, err := Add(strings.TrimSuffix(draft, ".lock"), Key{Name: "k", Role: Read})
		if err == nil || !strings.Contains(err.Error(), draft+" exists") {
			t.Errorf("got %v, want the file to delete", err)
		}
	})
}

func TestEditKeepsModeAndLink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keys.json")
	must.Get(Add(path, Key{Name: "a", Role: Read}))
	if mode := must.Get(os.Stat(path)).Mode(); mode != 0o600 {
		t.Errorf("a new file has mode %v", mode)
	}
	link := filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.Chmod(path, 0o640), os.Symlink(path, link)); err != nil {
		t.Fatal(err)
	}
	must.Get(Add(link, Key{Name: "b", Role: Read}))
	if mode, list := must.Get(os.Stat(path)).Mode(), must.Get(List(path)); mode != 0o640 || len(list) != 2 {
		t.Errorf("after an edit through a link, the file has mode %v and keys %v", mode, list)
	}
}

func TestPrefixesAreExactText(t *testing.T) {
	key := Key{Prefixes: []string{"stock/", "a*"}}
	for name, want := range map[string]bool{
		"stock/": true, "stock/42": true, "stock/../pay": true, "a*b": true,
		"stock": false, "Stock/42": false, "old/stock/42": false, "ab": false, "": false,
	} {
		if got := key.Allows(name); got != want {
			t.Errorf("Allows(%q) = %t", name, got)
		}
	}
	if !new(Key).Allows("anything") {
		t.Error("a key with no prefixes was refused a lock")
	}
}
