package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"

	"github.com/redis/go-redis/v9"
)

type server struct {
	address  string
	password string
	tls      *tls.Config
}

func serverFromEnvironment() (server, error) {
	ca, err := os.ReadFile(os.Getenv("LOCK_CA"))
	if err != nil {
		return server{}, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return server{}, errors.New("LOCK_CA holds no certificate")
	}
	return server{
		address:  "127.0.0.1:" + os.Getenv("LOCK_PORT"),
		password: os.Getenv("LOCK_PASSWORD"),
		tls:      &tls.Config{RootCAs: roots},
	}, nil
}

// goRedis connects at once, so that the handshake takes nothing out of a lease.
func (s server) goRedis() (*redis.Client, error) {
	client := redis.NewClient(&redis.Options{Addr: s.address, Password: s.password, TLSConfig: s.tls})
	return client, client.Ping(context.Background()).Err()
}
