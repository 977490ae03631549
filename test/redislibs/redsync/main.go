// Command redsync counts under redsync on go-redis: see ../doc.go. It is a
// module of its own so that Picket does not depend on redsync.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

func main() {
	lease, err := time.ParseDuration(os.Getenv("LEASE_MS") + "ms")
	if err != nil {
		log.Fatal(err)
	}
	rdb := connect()
	work := func() {
		for {
			if err := count(context.Background(), rdb, lease); err != nil {
				log.Print(err)
			}
			time.Sleep(20*time.Millisecond + rand.N(60*time.Millisecond))
		}
	}
	go work()
	work()
}

func connect() *redis.Client {
	if address := os.Getenv("REDIS_ADDRESS"); address != "" {
		return redis.NewClient(&redis.Options{Addr: address})
	}
	return redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName:    os.Getenv("REDIS_MASTER"),
		SentinelAddrs: strings.Split(os.Getenv("REDIS_SENTINELS"), ","),
		// go-redis leaves a frozen sentinel only if a question to it fails within DialTimeout, 5 s.
		ReadTimeout: 2 * time.Second,
		MaxRetries:  -1,
	})
}

func count(ctx context.Context, rdb *redis.Client, lease time.Duration) (err error) {
	locks := redsync.New(goredis.NewPool(rdb))
	mutex := locks.NewMutex(os.Getenv("LOCK"), redsync.WithExpiry(lease/2))
	if err := mutex.LockContext(ctx); err != nil {
		return err
	}
	defer func() {
		_, unlockErr := mutex.UnlockContext(ctx)
		err = errors.Join(err, unlockErr)
	}()
	token, err := rdb.Do(ctx, "PICKET.TOKEN", mutex.Name(), mutex.Value()).Uint64()
	if err != nil {
		return err
	}
	longer := locks.NewMutex(mutex.Name(), redsync.WithValue(mutex.Value()), redsync.WithExpiry(lease))
	if extended, err := longer.ExtendContext(ctx); !extended {
		return errors.Join(redsync.ErrExtendFailed, err)
	}
	reply, err := http.Get(fmt.Sprint(os.Getenv("COUNTER_URL"), "?token=", token))
	if err != nil {
		return err
	}
	return reply.Body.Close()
}
