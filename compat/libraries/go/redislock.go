package main

import (
	"context"
	"errors"
	"time"

	"github.com/bsm/redislock"
)

type bsmLock struct {
	client *redislock.Client
	name   string
	length time.Duration
	held   *redislock.Lock
}

func newRedislock(s server, name string, l lease) (lock, error) {
	client, err := s.goRedis()
	if err != nil {
		return nil, err
	}
	return &bsmLock{client: redislock.New(client), name: name, length: l.length}, nil
}

func (b *bsmLock) tryAcquire() (err error) {
	b.held, err = b.client.Obtain(context.Background(), b.name, b.length, nil)
	if errors.Is(err, redislock.ErrNotObtained) {
		return errTaken
	}
	return err
}

func (b *bsmLock) acquire(ctx context.Context) (err error) {
	options := &redislock.Options{RetryStrategy: redislock.LinearBackoff(50 * time.Millisecond)}
	b.held, err = b.client.Obtain(ctx, b.name, b.length, options)
	return err
}

func (b *bsmLock) renew() error {
	return b.held.Refresh(context.Background(), b.length, nil)
}

func (b *bsmLock) release() error {
	err := b.held.Release(context.Background())
	if errors.Is(err, redislock.ErrLockNotHeld) {
		return errNotOwner
	}
	return err
}
