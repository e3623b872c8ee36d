//! A replicated log.
