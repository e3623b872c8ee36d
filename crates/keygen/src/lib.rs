//! Makes passwords, keys, hashes and checksums.
