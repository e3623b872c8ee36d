//! Locks, cache fill and run-once keys on Leasehold, Redis or Valkey.
//!
//! ```
//! use std::time::Duration;
//! use leasehold_client::{Client, Error};
//!
//! # #[tokio::main] async fn main() -> Result<(), Error> {
//! # let client = Client::embedded().await?; /*
//! let client = Client::connect("redis://127.0.0.1:6379").await?;
//! # */
//! let guard = client.lock("order:42").acquire_within(Duration::from_secs(5)).await?;
//! assert_eq!(client.lock("order:42").try_acquire().await.err(), Some(Error::Busy));
//!
//! // The lease is renewed while the work runs. If it is lost, the work is cancelled.
//! let fence = guard.fence();
//! guard.scope(async { println!("writing under fence {fence}") }).await?;
//! # Ok(()) }
//! ```
//!
//! Start at [`Client`], or at [`blocking::Client`] in a program without tokio.
//!
//! No lease can stop a holder that was paused past its deadline from acting when it wakes. For
//! that, have the resource refuse any [fence](Guard::fence) lower than the highest it has seen.

mod backend;
pub mod blocking;
mod cache;
mod claim;
mod client;
pub mod clock;
#[cfg(feature = "embedded")]
mod embedded;
mod error;
mod guard;
mod inspect;
mod keeper;
mod lease;
mod lock;
mod once;
mod transport;

pub use backend::Backend;
pub use cache::CacheEntry;
pub use client::Client;
pub use error::{Error, Lost, Result};
pub use guard::Guard;
pub use inspect::{Holder, LockInfo};
pub use lock::Lock;
pub use once::{Once, Outcome};
#[doc(hidden)]
pub use transport::direct_addresses;

// The readme is docs/client.md, which has another path once the crate is packaged.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
