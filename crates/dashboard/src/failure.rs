//! Why a request got no answer, as a status and a line of text.

use axum::http::StatusCode;
use axum::http::header::WWW_AUTHENTICATE;
use axum::response::{IntoResponse, Response};
use leasehold_doctor::Text;
use redis::RedisError;

pub type Result<T> = std::result::Result<T, Failure>;

pub struct Failure(pub StatusCode, pub String);

impl Failure {
    pub fn forbidden(reason: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, reason.into())
    }

    pub fn unavailable(reason: impl Into<String>) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, reason.into())
    }
}

impl From<RedisError> for Failure {
    fn from(error: RedisError) -> Self {
        let reason =
            Text::from(&error.detail().map_or_else(|| error.to_string(), String::from)).to_string();
        match error.code() {
            Some("NOAUTH" | "WRONGPASS") => Self(
                StatusCode::UNAUTHORIZED,
                "Log in as one of the server's users. With only a password, the user is `default`."
                    .into(),
            ),
            Some("NOPERM") => Self::forbidden(reason),
            _ if error.is_timeout() => Self::unavailable("The server did not answer in time."),
            _ => Self::unavailable(reason),
        }
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        RedisError::from(error).into()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let challenge = [(WWW_AUTHENTICATE, r#"Basic realm="Leasehold", charset="UTF-8""#)];
        let challenge = (self.0 == StatusCode::UNAUTHORIZED).then_some(challenge);
        (self.0, challenge, self.1 + "\n").into_response()
    }
}
