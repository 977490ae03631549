package keyspace

import (
	"strings"
	"testing"
)

func TestNoTwoKeysShareALock(t *testing.T) {
	owners := map[string]Key{}
	for db := range uint8(Databases) {
		for _, name := range []string{"a", "db3:a", "db0:a", "db03:a", "db+3:a", "db-3:a", "db16:a", "db259:a", "db:a", "db3", "db3:db3:a"} {
			key := Key{db, name}
			if refused := key.Check() != nil; refused != (db == 0 && strings.HasPrefix(name, "db3:")) {
				t.Errorf("%v: refused is %v", key, refused)
			} else if !refused {
				if other, ok := owners[key.LockName()]; ok || KeyOf(key.LockName()) != key {
					t.Errorf("%v has the lock %s, which belongs to %v", key, key.LockName(), other)
				}
				owners[key.LockName()] = key
			}
		}
	}
}

func TestKeyThatIsNoLockNameIsRefusedByName(t *testing.T) {
	longest := strings.Repeat("x", 512)
	for key, want := range map[Key]string{
		{0, longest}: "",
		{0, "redisson_unlock_latch:{" + longest + "}:0123456789abcdef0123456789abcdef"}: "",
		{0, "redisson_unlock_latch:{" + longest + "}:\n"}:                               "not allowed",
		{1, longest}: "512 bytes", {0, ""}: "needs a name", {1, ""}: "needs a name", {0, "db3:"}: "database 3", {16, "a"}: "no database 16",
		{0, "a\r\nb"}: `"a\r\nb"`, {0, "a "}: "white space", {0, "\xff"}: "UTF-8",
	} {
		err := key.Check()
		if (err == nil) != (want == "") || err != nil && (!strings.Contains(err.Message, want) || strings.ContainsAny(err.Message, "\r\n")) {
			t.Errorf("%.40q: got %v, want %q", key.Name, err, want)
		}
	}
}

func TestSubject(t *testing.T) {
	const thread = ":0b1f7c52-8a3e-4d6b-9c10-5e2f4a7d8b90:57"
	for _, lock := range []string{"orders", "a:b:1", "{tenant}:order:12", "x{y}"} {
		n := wrap(lock)
		for _, name := range []string{
			"redisson_lock__channel:" + n, "redisson_lock__channel:" + n + thread, "redisson_rwlock:" + n, "redisson_sc:" + n,
			"redisson_lock_queue:" + n, "redisson_lock_timeout:" + n, "redisson_lock_token:" + n, "redisson_unlock_latch:" + n + ":9f2c",
			n + thread + ":rwlock_timeout:2", n + ":timeout", "redisson_countdownlatch__channel__{" + lock + "}",
		} {
			if got, helper := Subject(name); got != lock || !helper {
				t.Errorf("%s belongs to %s (helper: %v), want %s", name, got, helper, lock)
			}
		}
	}
	for _, name := range []string{"orders", "{a}", "a:timeout", "redisson_sc:a", "redisson_sc:{}", "redisson_unlock_latch:", "{a}:rwlock_timeout:1", "redisson_other:{a}"} {
		if got, helper := Subject(name); got != name || helper {
			t.Errorf("%s is taken for a helper of %s", name, got)
		}
	}
}
