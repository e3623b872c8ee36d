// The driver for go-redsync, bsm/redislock and rueidislock. It runs every scenario on every
// library at once, each on a lock of its own.
package main

import (
	"fmt"
	"log"
	"os"
	"sync"
	"sync/atomic"
)

var libraries = map[string]func(s server, name string, l lease) (lock, error){
	"redsync":     newRedsync,
	"redislock":   newRedislock,
	"rueidislock": newRueidislock,
}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "failover" {
		failover()
	}
	s, err := serverFromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	var runs sync.WaitGroup
	var failed atomic.Bool
	for library, adapter := range libraries {
		for name, scenario := range scenarios {
			runs.Go(func() {
				err := scenario.run(func(l lease) (lock, error) {
					return adapter(s, library+"-"+name, l)
				})
				if err != nil {
					failed.Store(true)
					fmt.Printf("%s %s failed %q\n", library, name, err)
				} else {
					fmt.Println(library, name, "ok")
				}
			})
		}
	}
	runs.Wait()
	if failed.Load() {
		os.Exit(1)
	}
}
