package ops

import (
	"crypto/sha1"
	"fmt"
	"testing"

	"github.com/picketlock/picket/api"
	"github.com/picketlock/picket/internal/testing/redistest"
	"github.com/picketlock/picket/internal/testing/testcluster"
)

// formatTwoGrants is how many tokens writeFormatTwoSample uses.
const formatTwoGrants = 3

func sampleScript(part string) string { return "return '" + part + "'" }

// writeFormatTwoSample adds to one half of the sample what format 1 cannot store.
func writeFormatTwoSample(t *testing.T, n *testcluster.Node, part string) {
	id := sampleID(part, "permits")
	must(n.Acquire(t.Context(), api.AcquireRequest{
		ID: id, Lock: "permits/" + part, Mode: api.Shared, Limit: new(int64(5)), Permits: new(int64(3)), TTLMs: new(hour),
	}))
	change := api.RenewRequest{ID: id, Seq: new(uint64(7)), TTLMs: new(week), Value: new("changed")}
	check(t, n.Do(t.Context(), "POST", "/v1/renew", change, nil))

	c := redistest.Dial(t, n.RedisAddress, nil)
	c.Want("+OK", "SET", "string:"+part, "owner \xff", "NX", "PX", fmt.Sprint(week))
	c.Want(":2", "RPUSH", "list:"+part, "x", "y")
	c.Want(":2", "ZADD", "zset:"+part, "2", "late", "1.5", "early")
	c.Want(":1", "RPUSH", "deleted:"+part, "x")
	c.Want(":1", "DEL", "deleted:"+part)
	c.Want(":0", "PUBLISH", "channel", "text")
	c.Must("SCRIPT", "LOAD", sampleScript(part))
	c.Want("+OK", "SELECT", "2")
	c.Want(":1", "HSET", "hash:"+part, "thread", "1")
	c.Want(":2", "HINCRBY", "hash:"+part, "thread", "1")
}

func wantFormatTwoSample(t *testing.T, n *testcluster.Node, part string, firstToken uint64) {
	late := api.RenewRequest{ID: sampleID(part, "permits"), Seq: new(uint64(6)), Value: new("late")}
	var renewal api.Renewal
	check(t, n.Do(t.Context(), "POST", "/v1/renew", late, &renewal))
	h := must(n.Lock(t.Context(), "permits/"+part)).Holders
	if len(h) != 1 || h[0].Token != firstToken || h[0].Permits != 3 || h[0].Value != "changed" || renewal.LeaseMs < week-hour {
		t.Errorf("the changed claim in the %s is %+v, with %+v", part, h, renewal)
	}

	c := redistest.Dial(t, n.RedisAddress, nil)
	c.Want(fmt.Sprint(":", firstToken+1), "PICKET.TOKEN", "string:"+part, "owner \xff")
	if left := c.Must("PTTL", "string:"+part).Int; left > week || left < week-hour {
		t.Errorf("the Redis string in the %s has %d ms left", part, left)
	}
	_, err := n.Acquire(t.Context(), api.AcquireRequest{Lock: "string:" + part})
	wantCode(t, "a lock that a Redis key holds", err, api.CodeBusy)
	c.Want("[$x $y]", "LRANGE", "list:"+part, "0", "-1")
	c.Want("[$early $1.5 $late $2]", "ZRANGE", "zset:"+part, "0", "-1", "WITHSCORES")
	c.Want(":0", "EXISTS", "deleted:"+part, "hash:"+part)
	c.Want("$"+part, "EVALSHA", fmt.Sprintf("%x", sha1.Sum([]byte(sampleScript(part)))), "0")
	c.Want("+OK", "SELECT", "2")
	c.Want("$2", "HGET", "hash:"+part, "thread")
	c.Want(":-1", "PTTL", "hash:"+part)
	c.Want(fmt.Sprint(":", firstToken+2), "PICKET.TOKEN", "hash:"+part, "thread")
}
