package main

import (
	"bytes"
	"fmt"
	"net"
	"strings"
	"time"
)

// The most reads that are on their way over a link at once.
const linkCapacity = 1024

type parcel struct {
	due  time.Time
	data []byte
}

// delayLinks relays each FROM address to its TO address, with the delay in each direction.
func delayLinks(delay time.Duration, links []string) {
	for _, link := range links {
		from, to, _ := strings.Cut(link, "=")
		listener := must(net.Listen("tcp", from))
		go func() {
			for {
				go join(must(listener.Accept()), to, delay)
			}
		}()
	}
	fmt.Println("ready")
	select {}
}

func join(near net.Conn, to string, delay time.Duration) {
	far, err := net.Dial("tcp", to)
	if err != nil {
		near.Close()
		return
	}
	go carry(near, far, delay)
	carry(far, near, delay)
}

// carry goes on reading while earlier bytes wait, so the delay does not limit the throughput.
func carry(from, to net.Conn, delay time.Duration) {
	parcels := make(chan parcel, linkCapacity)
	go func() {
		defer close(parcels)
		buffer := make([]byte, 256<<10)
		for {
			length, err := from.Read(buffer)
			if err != nil {
				return
			}
			parcels <- parcel{time.Now().Add(delay), bytes.Clone(buffer[:length])}
		}
	}()
	defer to.Close()
	for parcel := range parcels {
		time.Sleep(time.Until(parcel.due))
		if _, err := to.Write(parcel.data); err != nil {
			from.Close()
		}
	}
}
