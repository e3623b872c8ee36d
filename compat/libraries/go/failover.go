package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

func discoveringClient() redis.UniversalClient {
	nodes, password := strings.Split(os.Getenv("LOCK_NODES"), ","), os.Getenv("LOCK_PASSWORD")
	if os.Getenv("LOCK_MODE") == "cluster" {
		return redis.NewClusterClient(&redis.ClusterOptions{Addrs: nodes, Password: password})
	}
	return redis.NewFailoverClient(&redis.FailoverOptions{
		MasterName: "leasehold", SentinelAddrs: nodes, SentinelPassword: password, Password: password,
	})
}

// failover contends with Redsync until its input ends. compat/failover.py describes the exchange.
func failover() {
	length, err := time.ParseDuration(os.Getenv("LOCK_MILLIS") + "ms")
	if err != nil {
		log.Fatal(err)
	}
	locks := redsync.New(goredis.NewPool(discoveringClient()))
	for worker := range 3 {
		go func() {
			for ; ; time.Sleep(50 * time.Millisecond) {
				lock := redsyncLock{locks.NewMutex(os.Getenv("LOCK_NAME"), redsync.WithExpiry(length))}
				if err := takeTurn(lock, worker); errors.Is(err, errTaken) {
					fmt.Println("refused", worker)
				} else if err != nil {
					log.Print(err)
					fmt.Println("error", worker)
				}
			}
		}()
	}
	select {}
}

func takeTurn(l lock, worker int) error {
	if err := l.tryAcquire(); err != nil {
		return err
	}
	fmt.Println("held", worker)
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		os.Exit(0)
	}
	return l.release()
}
