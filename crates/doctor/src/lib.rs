//! Finds unsafe locking in Redis-protocol traffic.
