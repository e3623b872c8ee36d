//! One exchange with a server, and what its failure says about whether it was executed.

use redis::{Arg, Cmd, ErrorKind, Pipeline, RedisError, RedisResult, Value};

use super::discover::Connection;
use crate::Error;
use crate::lease::Terms;

/// Every request may be sent again after a lost reply.
pub(crate) enum Request {
    Command(Cmd),
    /// Its reply is an array, with an item for each command.
    Batch(Pipeline),
    /// An `EVALSHA`, and the source for a server that does not have it yet.
    Script(Cmd, &'static str),
    /// Deletes one string if it holds the token. The function makes the script for older servers.
    Unlock(Terms, fn(&Terms) -> Request),
}

impl Request {
    /// The `nth` command that some servers take in place of this request, at a fraction of the cost.
    pub(super) fn shortcut(&self, nth: usize) -> Option<Self> {
        let Self::Unlock(Terms { keys, token, .. }, _) = self else { return None };
        let key = &keys[0];
        // A server that lacks it quotes the start of it, and the `redis` crate needs that in UTF-8.
        if !(key.is_ascii() && token.is_ascii()) {
            return None;
        }
        let (name, condition) = *[("DELEX", Some("IFEQ")), ("DELIFEQ", None)].get(nth)?;
        let mut command = Cmd::with_capacity(4, 16 + key.len() + token.len());
        command.arg(name).arg(key).arg(condition).arg(token);
        Some(Self::Command(command))
    }

    pub(super) async fn exchange(&self, to: &Connection) -> RedisResult<Value> {
        match self {
            Self::Command(command) => to.query(command).await,
            Self::Batch(commands) => Box::pin(to.query_all(commands)).await,
            Self::Unlock(terms, script) => Box::pin(script(terms).exchange(to)).await,
            Self::Script(by_hash, source) => match to.query(by_hash).await {
                Err(error) if error.code() == Some("NOSCRIPT") => {
                    let mut in_full = redis::cmd("EVAL");
                    in_full.arg(source);
                    for argument in by_hash.args_iter().skip(2) {
                        if let Arg::Simple(bytes) = argument {
                            in_full.arg(bytes);
                        }
                    }
                    Box::pin(to.query(&in_full)).await
                }
                reply => reply,
            },
        }
    }
}

/// Why an attempt failed.
#[derive(Debug, Clone)]
pub(super) enum Failure {
    /// Trying again would not help.
    Final(Error),
    /// The server is there, but cannot serve just now. Nothing was executed.
    NotReady(String),
    /// The connection could not be made, or it broke.
    Broken(String),
    /// Nothing came back in time.
    Silent,
    /// The caller's time ran out, through no fault of the connection.
    Late,
}

impl Failure {
    pub fn describe(&self) -> String {
        match self {
            Self::Final(error) => error.to_string(),
            Self::NotReady(why) | Self::Broken(why) => why.clone(),
            Self::Silent | Self::Late => "no reply in time".into(),
        }
    }
}

impl From<redis::ParsingError> for Failure {
    fn from(error: redis::ParsingError) -> Self {
        Self::Final(error.into())
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        let (kind, text) = (error.kind(), error.to_string());
        // A full server says so in answer to whatever comes first, a login included.
        if let Some(detail) = error.detail().filter(|it| it.starts_with("max number of clients")) {
            return Self::NotReady(detail.into());
        }
        if let Some(detail) =
            error.detail().filter(|it| it.starts_with("this port speaks only TLS"))
        {
            return Self::Final(Error::Refused(detail.into()));
        }
        if kind == ErrorKind::AuthenticationFailed {
            return Self::Final(Error::Refused("the user name or password is wrong".into()));
        }
        let errors = error.into_server_errors();
        let Some((_, first)) = errors.as_deref().and_then(<[_]>::first) else {
            return match kind {
                ErrorKind::InvalidClientConfig => Self::Final(Error::BadArgument(text)),
                ErrorKind::Server(_) => Self::Final(Error::Refused(text)),
                _ => Self::Broken(text),
            };
        };
        let (code, detail) = (first.code(), first.details().unwrap_or_default());
        let text = format!("{code} {detail}");
        match code {
            "CLUSTERDOWN" | "LOADING" | "READONLY" | "MASTERDOWN" | "TRYAGAIN" | "BUSY"
            | "NOREPLICAS" | "MOVED" | "ASK" => Self::NotReady(text),
            "ERR" if detail.starts_with("max number of clients") => Self::NotReady(text),
            "ERR" if detail.starts_with("LIMIT") => Self::Final(Error::BadArgument(detail.into())),
            "WRONGTYPE" => Self::Final(Error::BadArgument(detail.into())),
            "MISMATCH" => Self::Final(Error::Mismatch),
            "NOAUTH" => Self::Final(Error::Refused("it needs a password in the URL".into())),
            _ => Self::Final(Error::Refused(text)),
        }
    }
}
