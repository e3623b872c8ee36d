// Locks, cache fill and run-once keys with go-redis. Usage: go run ./native PORT
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

// In milliseconds. Do would send a time.Duration as nanoseconds.
const (
	lease = 30_000
	wait  = 20_000
)

const callers = 8

var ctx = context.Background()

func main() {
	log.SetFlags(log.Lshortfile)
	// Do knows nothing of WAIT, so the read timeout has to outlast it.
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[1], ReadTimeout: 30 * time.Second})
	locks(client)
	cacheFill(client)
	runOnce(client)
	fmt.Println("all as expected")
}

func locks(client *redis.Client) {
	// Each holder in turn finds a higher fence than the last one left.
	together(func(token string) {
		fence := must(client.Do(ctx, "LOCK.ACQUIRE", "order:42", token, lease, "WAIT", wait).Int64Slice())[0]
		last := must(client.IncrBy(ctx, "last-fence", 0).Result())
		expect(true, fence > last)
		expect(1, must(client.Do(ctx, "LOCK.RENEW", "order:42", token, lease).Int()))
		expect("OK", must(client.Do(ctx, "LOCK.GUARD", "order:42", token, "SET", "last-fence", fence).Text()))
		expect(1, must(client.Do(ctx, "LOCK.RELEASE", "order:42", token).Int()))
	})
	late := client.Do(ctx, "LOCK.GUARD", "order:42", "caller-0", "DEL", "last-fence")
	expect(true, redis.HasErrorPrefix(late.Err(), "NOTHELD"))

	// Readers share a lock, and a writer gets redis.Nil.
	together(func(token string) {
		must(client.Do(ctx, "LOCK.ACQUIRE", "report", token, lease, "SHARED").Result())
	})
	expect(true, errors.Is(client.Do(ctx, "LOCK.ACQUIRE", "report", "writer", lease).Err(), redis.Nil))
}

// One caller loads the value, and the others wait for it.
func cacheFill(client *redis.Client) {
	var loads atomic.Int32
	together(func(token string) {
		reply := must(client.Do(ctx, "CACHE.GET", "price:7", token, lease, "WAIT", wait).Slice())
		if reply[0] != "fill" {
			expect([]any{"hit", "9.99"}, reply)
			return
		}
		loads.Add(1)
		expect(1, must(client.Do(ctx, "CACHE.FILL", "price:7", token, "9.99", 60_000).Int()))
	})
	expect(1, loads.Load())
}

// One caller makes the charge, and the others get its receipt.
func runOnce(client *redis.Client) {
	var charges atomic.Int32
	together(func(token string) {
		reply := must(client.Do(ctx, "ONCE.BEGIN", "pay:1", token, lease, "FINGERPRINT", "20 EUR", "WAIT", wait).Slice())
		if reply[0] != "run" {
			expect([]any{"done", "receipt 1"}, reply)
			return
		}
		charges.Add(1)
		expect(1, must(client.Do(ctx, "ONCE.FINISH", "pay:1", token, "receipt 1", 86_400_000).Int()))
	})
	expect(1, charges.Load())
	other := client.Do(ctx, "ONCE.BEGIN", "pay:1", "dave", lease, "FINGERPRINT", "5 EUR")
	expect(true, redis.HasErrorPrefix(other.Err(), "MISMATCH"))
}

// together runs several callers at once, each with its own token.
func together(caller func(token string)) {
	var group sync.WaitGroup
	for number := range callers {
		group.Go(func() { caller(fmt.Sprint("caller-", number)) })
	}
	group.Wait()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

func expect[T any](expected, got T) {
	if !reflect.DeepEqual(expected, got) {
		log.Panicf("expected %v, got %v", expected, got)
	}
}
