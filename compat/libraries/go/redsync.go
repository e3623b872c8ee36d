package main

import (
	"context"
	"errors"
	"math"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
)

type redsyncLock struct{ mutex *redsync.Mutex }

func newRedsync(s server, name string, l lease) (lock, error) {
	client, err := s.goRedis()
	if err != nil {
		return nil, err
	}
	return redsyncLock{redsync.New(goredis.NewPool(client)).NewMutex(name,
		redsync.WithExpiry(l.length),
		redsync.WithTries(math.MaxInt), // The context ends the wait.
		redsync.WithRetryDelay(50*time.Millisecond),
		// By default a request gets a twentieth of the lease, too little on a busy machine.
		redsync.WithTimeoutFactor(0.5),
	)}, nil
}

func (r redsyncLock) tryAcquire() error {
	return takenAs(errTaken, r.mutex.TryLock())
}

func (r redsyncLock) acquire(ctx context.Context) error {
	return r.mutex.LockContext(ctx)
}

func (r redsyncLock) renew() error {
	_, err := r.mutex.Extend()
	return err
}

func (r redsyncLock) release() error {
	_, err := r.mutex.Unlock()
	return takenAs(errNotOwner, err)
}

// takenAs translates the one error that Redsync gives whenever the lock is someone else's.
func takenAs(meaning, err error) error {
	if _, taken := errors.AsType[*redsync.ErrTaken](err); taken {
		return meaning
	}
	return err
}
