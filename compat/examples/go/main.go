// The usual lock recipes with go-redis. Usage: go run . PORT
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
)

const lease = 30 * time.Second

var (
	ctx = context.Background()

	renew = redis.NewScript(`if redis.call("get", KEYS[1]) == ARGV[1] then
		return redis.call("pexpire", KEYS[1], ARGV[2]) end return 0`)
	release = redis.NewScript(`if redis.call("get", KEYS[1]) == ARGV[1] then
		return redis.call("del", KEYS[1]) end return 0`)
	acquire = redis.NewScript(`if redis.call("setnx", KEYS[1], ARGV[1]) == 1 then
		return redis.call("expire", KEYS[1], ARGV[2]) end return 0`)
)

func main() {
	log.SetFlags(log.Lshortfile)
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[1]})
	takeLocks(client)
	renewAndRelease(client)
	olderRecipes(client)
	fmt.Println("all as expected")
}

// The winner gets true; the loser gets false and changes nothing.
func takeLocks(client *redis.Client) {
	deadline := time.Now().Add(lease)
	expect(true, client.SetNX(ctx, "job:ex", "alice", lease))
	// go-redis sends PX for a time that is not whole seconds.
	expect(true, client.SetNX(ctx, "job:px", "alice", lease-time.Millisecond))
	expect("OK", client.SetArgs(ctx, "job:exat", "alice", redis.SetArgs{Mode: "NX", ExpireAt: deadline}))
	expect[any]("OK", client.Do(ctx, "SET", "job:pxat", "alice", "NX", "PXAT", deadline.UnixMilli()))

	for _, key := range []string{"job:ex", "job:px", "job:exat", "job:pxat"} {
		expect(false, client.SetNX(ctx, key, "bob", time.Hour))
		expect("alice", client.Get(ctx, key))
		expectLease(client, key, lease)
	}
	expect(-2, client.TTL(ctx, "job:missing"))
}

// Only the owner's token renews or releases.
func renewAndRelease(client *redis.Client) {
	keys := []string{"job:ex"}
	expect[any](int64(0), renew.Run(ctx, client, keys, "bob", 60000))
	expect[any](int64(1), renew.Run(ctx, client, keys, "alice", 60000))
	expectLease(client, "job:ex", time.Minute)
	expect[any](int64(0), release.Run(ctx, client, keys, "bob"))
	expect[any](int64(1), release.Run(ctx, client, keys, "alice"))

	expectError(redis.Nil, client.SetIFEQ(ctx, "job:px", "bob", "bob", time.Minute).Err())
	expect("OK", client.SetIFEQ(ctx, "job:px", "alice", "alice", time.Minute))
	expect(0, client.DelExArgs(ctx, "job:px", redis.DelExArgs{Mode: "IFEQ", MatchValue: "bob"}))
	expect(1, client.DelExArgs(ctx, "job:px", redis.DelExArgs{Mode: "IFEQ", MatchValue: "alice"}))

	expectError(errNotOwner, releaseWatched(client, "job:exat", "bob", func() {}))
	expectError(nil, releaseWatched(client, "job:exat", "alice", func() {}))
	expect(0, client.Exists(ctx, "job:exat"))
	// The lock changes hands after Alice has checked it, so her delete must not run.
	takeOver := func() { client.Set(ctx, "job:pxat", "bob", lease) }
	expectError(redis.TxFailedErr, releaseWatched(client, "job:pxat", "alice", takeOver))
	expect("bob", client.Get(ctx, "job:pxat"))
}

var errNotOwner = errors.New("not the owner")

// releaseWatched releases by WATCH and MULTI. meanwhile runs between the check and the delete.
func releaseWatched(client *redis.Client, key, token string, meanwhile func()) error {
	return client.Watch(ctx, func(tx *redis.Tx) error {
		if tx.Get(ctx, key).Val() != token {
			return errNotOwner
		}
		meanwhile()
		_, err := tx.TxPipelined(ctx, func(pipe redis.Pipeliner) error { return pipe.Del(ctx, key).Err() })
		return err
	}, key)
}

func olderRecipes(client *redis.Client) {
	// A crash between these two commands leaves a lock that never expires.
	expect[any](int64(1), client.Do(ctx, "SETNX", "old:steps", "alice"))
	expect(-1, client.TTL(ctx, "old:steps"))
	expect(true, client.Expire(ctx, "old:steps", lease))

	// MULTI closes that gap, but a loser's EXPIRE still runs and extends the holder's lease.
	transaction := client.TxPipeline()
	won := transaction.Do(ctx, "SETNX", "old:steps", "bob")
	transaction.Expire(ctx, "old:steps", time.Hour)
	_, err := transaction.Exec(ctx)
	expectError(nil, err)
	expect[any](int64(0), won)
	expectLease(client, "old:steps", time.Hour)

	// A script can set the expiry only for the winner.
	expect[any](int64(1), acquire.Run(ctx, client, []string{"old:script"}, "alice", 30))
	expect[any](int64(0), acquire.Run(ctx, client, []string{"old:script"}, "bob", 900))
	expectLease(client, "old:script", lease)
}

func expect[T comparable](expected T, command interface{ Result() (T, error) }) {
	if got, err := command.Result(); err != nil || got != expected {
		log.Panicf("%v: expected %v", command, expected)
	}
}

func expectError(expected, got error) {
	if !errors.Is(got, expected) {
		log.Panicf("expected error %v, got %v", expected, got)
	}
}

func expectLease(client *redis.Client, key string, length time.Duration) {
	for _, left := range []time.Duration{client.TTL(ctx, key).Val(), client.PTTL(ctx, key).Val()} {
		if left > length || left < length-10*time.Second {
			log.Panicf("%s has %v left of %v", key, left, length)
		}
	}
}
