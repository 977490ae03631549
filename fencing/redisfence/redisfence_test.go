package redisfence

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/picketlock/picket/fencing"
	"github.com/picketlock/picket/internal/testing/testcluster"
	"github.com/picketlock/picket/internal/testing/testdb"
)

// TestScript covers what is special to Redis. The rules that all stores share
// are in package fencing's TestStores.
func TestScript(t *testing.T) {
	ctx := t.Context()
	rdb := redis.NewClient(&redis.Options{Addr: testdb.Redis(t).DSN, ReadTimeout: testcluster.Patience})
	defer rdb.Close()
	succeed := NewScript(`return 1`)

	t.Run("sees only its own keys and arguments", func(t *testing.T) {
		echo := NewScript(`return {table.concat(KEYS, ' '), table.concat(ARGV, ' ')}`)
		keys := []string{"k1", "k2", "spare"}
		got, err := echo.Write(ctx, rdb, "echo", 1, keys[:2], "x", 2).StringSlice()
		if want := []string{"k1 k2", "x 2"}; err != nil || !slices.Equal(got, want) || keys[2] != "spare" {
			t.Errorf("got %q, %v, and the caller's keys are %q; want %q", got, err, keys, want)
		}
	})
	t.Run("keeps the fence when it fails", func(t *testing.T) {
		err := NewScript(`return redis.error_reply('SOLD out')`).Write(ctx, rdb, "failing", 34, nil).Err()
		if err == nil || err.Error() != "SOLD out" {
			t.Errorf("got %v, want the script's error", err)
		}
		if err := succeed.Read(ctx, rdb, "failing", 33, nil).Err(); !errors.Is(err, fencing.ErrStale) {
			t.Errorf("got %v, want ErrStale", err)
		}
	})
	t.Run("is refused in a pipeline", func(t *testing.T) {
		pipe := rdb.Pipeline()
		if err := succeed.Write(ctx, pipe, "piped", 1, nil).Err(); err == nil || pipe.Len() > 0 {
			t.Errorf("got %v, with %d commands queued", err, pipe.Len())
		}
	})
	t.Run("admits nobody past a damaged fence", func(t *testing.T) {
		rdb.HSet(ctx, keyPrefix+"damaged", "seen", "junk", "written", "junk")
		if succeed.Write(ctx, rdb, "damaged", 9, nil).Err() == nil || succeed.Read(ctx, rdb, "damaged", 9, nil).Err() == nil {
			t.Error("a token passed")
		}
	})
	t.Run("refuses bad tokens from other languages", func(t *testing.T) {
		eval := func(args ...any) error { return rdb.Eval(ctx, fenceLua+"return 1", []string{"plain"}, args...).Err() }
		if err := eval("1798215600000001", "write"); err != nil {
			t.Fatal(err)
		}
		calls := [][]any{{}, {"write"}, {"1798215600000002", "Write"}}
		for _, token := range []string{"", "0", "-1", "abc", "nan", "inf", "1e16", "0x1fffffffffffff", "1798215600000002.5", "1798215600000002\n", "9007199254740992", strings.Repeat("9", 400)} {
			calls = append(calls, []any{token, "write"}, []any{token, "read"})
		}
		for _, args := range calls {
			if err := eval(args...); err == nil || !strings.HasPrefix(err.Error(), "INVALID_TOKEN ") {
				t.Errorf("%q: got %v, want INVALID_TOKEN", args, err)
			}
		}
		want := map[string]string{"seen": "1798215600000001", "written": "1798215600000001"}
		if got := rdb.HGetAll(ctx, "plain").Val(); !maps.Equal(got, want) {
			t.Errorf("the fence is %v, want %v", got, want)
		}
	})
}
