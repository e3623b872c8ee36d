//! Locks, cache fill and run-once keys on Leasehold, Redis or Valkey.
