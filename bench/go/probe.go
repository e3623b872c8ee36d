package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"time"
)

const probeInterval = 10 * time.Millisecond

// probe waits for a line, then asks the nodes in turn for a new lock, and prints "granted" at the
// first grant. No request waits for another, since one that was sent to a dead leader can hang.
func probe(server string, addresses []string) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var askers []func() bool
	for _, address := range addresses {
		ask := func() bool { return setIfAbsent(address) }
		if server == "etcd" {
			s := connect(ctx, address)
			ask = func() bool { key, token := newLock(); return s.acquire(ctx, key, token) == nil }
		}
		askers = append(askers, ask)
	}
	fmt.Println("ready")
	must(bufio.NewReader(os.Stdin).ReadString('\n'))
	granted := make(chan struct{})
	for turn := 0; ctx.Err() == nil; turn++ {
		go func() {
			if askers[turn%len(askers)]() {
				granted <- struct{}{}
			}
		}()
		select {
		case <-granted:
			fmt.Println("granted")
			return
		case <-time.After(probeInterval):
		}
	}
	log.Fatalf("%s granted no lock", server)
}

func setIfAbsent(address string) bool {
	link := must(net.Dial("tcp", address))
	defer link.Close()
	key, token := newLock()
	fmt.Fprintf(link, "SET %s %s NX PX %d\r\n", key, token, leaseSeconds*1000)
	reply, _ := bufio.NewReader(link).ReadString('\n')
	return reply == "+OK\r\n"
}
