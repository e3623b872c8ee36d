// The cluster benchmark's tools: a load for etcd, a failover probe, and links with a delay.
package main

import (
	"log"
	"os"
	"strconv"
	"time"
)

const usage = `usage:
  load ADDRESS CONNECTIONS IN-FLIGHT MILLISECONDS
  probe etcd|leasehold ADDRESS...
  delay MILLISECONDS FROM=TO...`

func main() {
	log.SetFlags(0)
	switch args := os.Args[1:]; {
	case len(args) == 5 && args[0] == "load":
		load(args[1], number(args[2]), number(args[3]), millis(args[4]))
	case len(args) > 2 && args[0] == "probe":
		probe(args[1], args[2:])
	case len(args) > 2 && args[0] == "delay":
		delayLinks(millis(args[1]), args[2:])
	default:
		log.Fatal(usage)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func number(text string) int {
	return must(strconv.Atoi(text))
}

func millis(text string) time.Duration {
	return time.Duration(number(text)) * time.Millisecond
}
