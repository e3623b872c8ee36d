package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A lock is one would-be owner of a named lock, with its own connection.
type lock interface {
	// tryAcquire returns errTaken if someone else holds the lock.
	tryAcquire() error
	// acquire waits in the library's own way. The lock may last only as long as the context.
	acquire(ctx context.Context) error
	// renew renews the lease, unless the library does that in the background.
	renew() error
	// release returns errNotOwner if the library says that this is not the owner.
	release() error
}

var (
	errTaken    = errors.New("the lock is taken")
	errNotOwner = errors.New("not the lock's owner")
)

type lease struct {
	length  time.Duration
	renewed bool
}

// The long lease is well past promptly, so that only a release can let a waiter in on time.
var (
	short   = lease{length: 3 * time.Second}
	renewed = lease{length: short.length, renewed: true}
	long    = lease{length: time.Minute}
)

const (
	promptly  = 10 * time.Second
	waitLimit = 30 * time.Second
	rounds    = 10
)

// A scenario is played by one owner for each of its leases.
type scenario struct {
	leases []lease
	play   func(ctx context.Context, owners []lock) error
}

var scenarios = map[string]scenario{
	"contention":    {[]lease{long, long, long, long}, contention},
	"renewal":       {[]lease{renewed, long}, renewal},
	"non-owner":     {[]lease{short, long, long}, nonOwner},
	"expiry":        {[]lease{short, long}, expiry},
	"blocking-wait": {[]lease{long, long}, blockingWait},
}

func (s scenario) run(newOwner func(lease) (lock, error)) error {
	var owners []lock
	for _, l := range s.leases {
		owner, err := newOwner(l)
		if err != nil {
			return fmt.Errorf("connecting: %w", err)
		}
		owners = append(owners, owner)
	}
	ctx, cancel := context.WithTimeout(context.Background(), waitLimit)
	defer cancel()
	return s.play(ctx, owners)
}

func contention(ctx context.Context, owners []lock) error {
	var counter atomic.Int64
	work := func(worker lock) error {
		for range rounds {
			if err := worker.acquire(ctx); err != nil {
				return fmt.Errorf("acquiring: %w", err)
			}
			seen := counter.Load()
			// Without the lock, the other workers now read the same value.
			time.Sleep(5 * time.Millisecond)
			counter.Store(seen + 1)
			if err := worker.release(); err != nil {
				return fmt.Errorf("releasing: %w", err)
			}
		}
		return nil
	}
	var workers sync.WaitGroup
	errs := make([]error, len(owners))
	for i, owner := range owners {
		workers.Go(func() { errs[i] = work(owner) })
	}
	workers.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if total := counter.Load(); total != int64(len(owners)*rounds) {
		return fmt.Errorf("updates were lost: the counter is %d", total)
	}
	return nil
}

func renewal(_ context.Context, owners []lock) error {
	holder, rival := owners[0], owners[1]
	if err := holder.tryAcquire(); err != nil {
		return fmt.Errorf("taking a free lock: %w", err)
	}
	for start := time.Now(); time.Since(start) < 2*renewed.length; {
		time.Sleep(renewed.length / 6)
		if err := holder.renew(); err != nil {
			return fmt.Errorf("renewing: %w", err)
		}
		if err := keptOut(rival, "after a renewal"); err != nil {
			return err
		}
	}
	return handOver(holder, rival)
}

// nonOwner uses a former owner, because one that never held the lock has nothing to release.
func nonOwner(_ context.Context, owners []lock) error {
	former, holder, rival := owners[0], owners[1], owners[2]
	if err := former.tryAcquire(); err != nil {
		return fmt.Errorf("taking a free lock: %w", err)
	}
	if err := takeOnceExpired(holder); err != nil {
		return err
	}
	if err := former.release(); !errors.Is(err, errNotOwner) {
		return fmt.Errorf("a former owner's release was not refused: got %v", err)
	}
	if err := keptOut(rival, "after a former owner's release"); err != nil {
		return err
	}
	return handOver(holder, rival)
}

func expiry(_ context.Context, owners []lock) error {
	holder, rival := owners[0], owners[1]
	start := time.Now()
	if err := holder.tryAcquire(); err != nil {
		return fmt.Errorf("taking a free lock: %w", err)
	}
	if err := takeOnceExpired(rival); err != nil {
		return err
	}
	// A slow machine can only lengthen this, so the margin is just for rounding.
	if time.Since(start) < short.length-100*time.Millisecond {
		return errors.New("the lock was free before its lease ended")
	}
	return nil
}

func blockingWait(ctx context.Context, owners []lock) error {
	holder, waiter := owners[0], owners[1]
	if err := holder.tryAcquire(); err != nil {
		return fmt.Errorf("taking a free lock: %w", err)
	}
	waiting := make(chan error, 1)
	go func() { waiting <- waiter.acquire(ctx) }()
	select {
	case err := <-waiting:
		return fmt.Errorf("the waiter did not wait: got %v", err)
	case <-time.After(2 * time.Second):
	}
	if err := holder.release(); err != nil {
		return fmt.Errorf("releasing: %w", err)
	}
	select {
	case err := <-waiting:
		if err != nil {
			return fmt.Errorf("waiting: %w", err)
		}
		return keptOut(holder, "after the waiter got in")
	case <-time.After(promptly):
		return errors.New("the release did not wake the waiter")
	}
}

func keptOut(rival lock, when string) error {
	if err := rival.tryAcquire(); !errors.Is(err, errTaken) {
		return fmt.Errorf("a rival was not kept out %s: got %v", when, err)
	}
	return nil
}

func handOver(holder, next lock) error {
	if err := holder.release(); err != nil {
		return fmt.Errorf("releasing: %w", err)
	}
	if err := next.tryAcquire(); err != nil {
		return fmt.Errorf("taking a released lock: %w", err)
	}
	return nil
}

func takeOnceExpired(owner lock) error {
	for start := time.Now(); time.Since(start) < short.length+promptly; {
		if err := owner.tryAcquire(); !errors.Is(err, errTaken) {
			return err
		}
		time.Sleep(100 * time.Millisecond)
	}
	return errors.New("the lock never expired")
}
