package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

const (
	leaseSeconds = 600
	patience     = 60 * time.Second
)

// A session is a connection with one lease for all its locks, as in etcd's own lock recipe.
type session struct {
	kv    pb.KVClient
	lease int64
}

var locks atomic.Int64

func connect(ctx context.Context, address string) session {
	link := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	grant := must(pb.NewLeaseClient(link).LeaseGrant(ctx, &pb.LeaseGrantRequest{TTL: leaseSeconds}))
	return session{pb.NewKVClient(link), grant.ID}
}

// newLock gives a key of 23 bytes that is never used again, and a token of 32.
func newLock() (key, token []byte) {
	lock := locks.Add(1)
	return fmt.Appendf(nil, "lock:%08x%010x", os.Getpid(), lock), fmt.Appendf(nil, "%032x", lock)
}

func (s session) acquire(ctx context.Context, key, token []byte) error {
	absent := &pb.Compare_CreateRevision{CreateRevision: 0}
	put := &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: token, Lease: s.lease}}
	return s.ifThen(ctx, &pb.Compare{Key: key, Target: pb.Compare_CREATE, TargetUnion: absent}, &pb.RequestOp{Request: put})
}

func (s session) release(ctx context.Context, key, token []byte) error {
	ours := &pb.Compare_Value{Value: token}
	remove := &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}
	return s.ifThen(ctx, &pb.Compare{Key: key, Target: pb.Compare_VALUE, TargetUnion: ours}, &pb.RequestOp{Request: remove})
}

func (s session) ifThen(ctx context.Context, test *pb.Compare, action *pb.RequestOp) error {
	reply, err := s.kv.Txn(ctx, &pb.TxnRequest{Compare: []*pb.Compare{test}, Success: []*pb.RequestOp{action}})
	if err == nil && !reply.Succeeded {
		return fmt.Errorf("etcd refused %s", test.Key)
	}
	return err
}

// load takes and releases locks, checks every reply, and prints the requests per second.
func load(address string, connections, inFlight int, length time.Duration) {
	// The load shares its cores with etcd, so it trades memory for less work.
	debug.SetGCPercent(800)
	setup, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	sessions := make([]session, connections)
	for at := range sessions {
		sessions[at] = connect(setup, address)
	}
	time.AfterFunc(length+patience, func() { log.Fatal("etcd has stopped answering") })

	var workers sync.WaitGroup
	ctx, started := context.Background(), time.Now()
	for worker := range connections * inFlight {
		workers.Go(func() {
			for s := sessions[worker%connections]; time.Since(started) < length; {
				key, token := newLock()
				if err := s.acquire(ctx, key, token); err != nil {
					log.Fatal(err)
				}
				if err := s.release(ctx, key, token); err != nil {
					log.Fatal(err)
				}
			}
		})
	}
	workers.Wait()
	fmt.Println(float64(2*locks.Load()) / time.Since(started).Seconds())
}
