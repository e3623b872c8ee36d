//! Frames on a connection between nodes, and the handshake that opens one.
//!
//! A frame is a 32-bit length, a message, and any payloads that the message describes.

use std::io::{self, ErrorKind};
use std::time::Duration;

use bytes::{BufMut, Bytes};
use hmac::{Hmac, KeyInit, Mac};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::Sha256;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Duplex, format};

const MAGIC: [u8; 8] = *b"LEASENET";
const VERSION: u32 = 1;
/// Payloads up to this size are copied behind their message, to save a system call.
const SMALL_BYTES: usize = 32 << 10;
/// A transfer is alive while it moves this much within its patience.
const STRIDE_BYTES: usize = 256 << 10;

pub(crate) fn invalid(reason: impl ToString) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason.to_string())
}

pub(crate) async fn within<T>(
    patience: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    let silence = || io::Error::new(ErrorKind::TimedOut, "it did not answer");
    tokio::time::timeout(patience, work).await.unwrap_or_else(|_| Err(silence()))
}

pub(crate) async fn send(
    out: &mut (impl AsyncWrite + Unpin),
    message: &impl Serialize,
    payloads: &[Bytes],
    patience: Duration,
) -> io::Result<()> {
    let mut front = vec![0; 4];
    postcard::to_extend(message, &mut front).map_err(invalid)?;
    let len = front.len() - 4 + payloads.iter().map(Bytes::len).sum::<usize>();
    front[..4].copy_from_slice(&u32::try_from(len).map_err(invalid)?.to_le_bytes());
    let (small, large) =
        payloads.split_at(payloads.iter().take_while(|it| it.len() <= SMALL_BYTES).count());
    small.iter().for_each(|payload| front.extend_from_slice(payload));
    for part in std::iter::once(&front[..]).chain(large.iter().map(|payload| &payload[..])) {
        for stride in part.chunks(STRIDE_BYTES) {
            within(patience, out.write_all(stride)).await?;
        }
    }
    within(patience, out.flush()).await
}

/// Returns a message and its payloads. It reads nothing beyond them, and takes memory only as they
/// arrive. `patience` applies once the frame has begun.
pub(crate) async fn receive<T: DeserializeOwned>(
    input: &mut (impl AsyncRead + Unpin),
    patience: Duration,
) -> io::Result<(T, Bytes)> {
    let len = input.read_u32_le().await? as usize;
    let mut frame = Vec::new();
    while let missing @ 1.. = len - frame.len() {
        if frame.len() == frame.capacity() {
            frame.reserve_exact(missing.min(STRIDE_BYTES.max(3 * frame.len())));
        }
        if within(patience, input.read_buf(&mut (&mut frame).limit(missing))).await? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
    }
    let mut frame = Bytes::from(frame);
    Ok((format::decode(&mut frame).map_err(invalid)?, frame))
}

/// Each end proves that it has the secret, over both ends' random numbers.
fn proof(secret: &[u8], role: &str, nonces: [u128; 2]) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(secret).expect("any length will do");
    mac.chain_update(role).chain_update(nonces.map(u128::to_le_bytes).as_flattened())
}

fn wrong_secret() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it has another cluster secret")
}

async fn exchange_nonces(link: &mut Box<dyn Duplex>, own: u128) -> io::Result<u128> {
    link.write_all(&[&MAGIC[..], &VERSION.to_le_bytes(), &own.to_le_bytes()].concat()).await?;
    link.flush().await?;
    let mut magic = [0; 8];
    link.read_exact(&mut magic).await?;
    if magic != MAGIC {
        return Err(invalid("it is not a Leasehold peer port, or only one end uses TLS"));
    }
    match link.read_u32_le().await? {
        VERSION => link.read_u128_le().await,
        other => Err(invalid(format!("it speaks peer protocol {other}, and this node {VERSION}"))),
    }
}

async fn check_proof(link: &mut Box<dyn Duplex>, expected: Hmac<Sha256>) -> io::Result<bool> {
    let mut given = [0; 32];
    link.read_exact(&mut given).await?;
    Ok(expected.verify_slice(&given).is_ok())
}

pub(crate) async fn open(link: &mut Box<dyn Duplex>, secret: &[u8], nonce: u128) -> io::Result<()> {
    let nonces = [nonce, exchange_nonces(link, nonce).await?];
    link.write_all(&proof(secret, "dialler", nonces).finalize().into_bytes()).await?;
    link.flush().await?;
    let is_genuine = check_proof(link, proof(secret, "listener", nonces)).await?;
    if is_genuine { Ok(()) } else { Err(wrong_secret()) }
}

/// The dialler proves itself first, so that a stranger learns nothing to guess the secret from.
pub(crate) async fn accept(
    link: &mut Box<dyn Duplex>,
    secret: &[u8],
    nonce: u128,
) -> io::Result<()> {
    let nonces = [exchange_nonces(link, nonce).await?, nonce];
    let is_genuine = check_proof(link, proof(secret, "dialler", nonces)).await?;
    let own = proof(secret, "listener", nonces).finalize().into_bytes();
    link.write_all(if is_genuine { &own } else { &[0; 32] }).await?;
    link.flush().await?;
    if is_genuine { Ok(()) } else { Err(wrong_secret()) }
}
