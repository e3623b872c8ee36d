package main

import (
	"context"
	"errors"
	"time"

	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidislock"
)

// A rueidisLock never polls. Invalidations from client tracking wake its waiters, and tell a
// holder that the lock is lost.
type rueidisLock struct {
	locker rueidislock.Locker
	name   string
	lease  lease
	since  time.Time
	held   context.Context
	unlock context.CancelFunc
}

func newRueidislock(s server, name string, l lease) (lock, error) {
	// Renewal cannot be turned off, only put off until after the scenario.
	interval := time.Hour
	if l.renewed {
		interval = l.length / 6
	}
	locker, err := rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption: rueidis.ClientOption{
			InitAddress: []string{s.address},
			Password:    s.password,
			TLSConfig:   s.tls,
		},
		KeyValidity:    l.length,
		ExtendInterval: interval,
		// This is the timeout of a request, and the default is too little on a busy machine.
		TryNextAfter: promptly,
		// Otherwise each renewal invalidates the holder's own keys, which sets off another.
		NoLoopTracking: true,
	})
	if err != nil {
		return nil, err
	}
	return &rueidisLock{locker: locker, name: name, lease: l}, nil
}

func (r *rueidisLock) tryAcquire() (err error) {
	r.since = time.Now()
	r.held, r.unlock, err = r.locker.TryWithContext(context.Background(), r.name)
	if errors.Is(err, rueidislock.ErrNotLocked) {
		return errTaken
	}
	return err
}

func (r *rueidisLock) acquire(ctx context.Context) (err error) {
	r.since = time.Now()
	r.held, r.unlock, err = r.locker.WithContext(ctx, r.name)
	return err
}

// renew only reports a loss, since the library renews in the background.
func (r *rueidisLock) renew() error {
	return r.held.Err()
}

func (r *rueidisLock) release() error {
	defer r.unlock()
	if !r.lease.renewed && time.Since(r.since) > r.lease.length {
		// The lease is over, but the invalidation that says so may still be on its way.
		select {
		case <-r.held.Done():
		case <-time.After(promptly):
		}
	}
	if r.held.Err() != nil {
		return errNotOwner
	}
	return nil
}
