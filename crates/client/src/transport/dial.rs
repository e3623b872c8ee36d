//! Opens one pipelined connection.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::io::tcp::socket2::{SockRef, TcpKeepalive};
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, RedisResult};
use tokio::net::TcpStream;

use super::batching::{Batching, FULL_BYTES};

/// A waiter's connection is silent for long, and must outlast the idle limit of any NAT.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(15));

pub(super) fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true).set_keepalive(KEEPALIVE)
}

/// The caller bounds the time that this and each later request take.
pub(super) async fn dial(info: &ConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new()
        .set_connection_timeout(None)
        .set_response_timeout(None)
        .set_pipeline_buffer_size(1024)
        .set_write_backpressure_boundary(FULL_BYTES);
    // Only with a stream of our own does the redis crate let us run the connection's task.
    let ConnectionAddr::Tcp(host, port) = info.addr() else {
        let client = redis::Client::open(info.clone())?;
        return client.get_multiplexed_async_connection_with_config(&config).await;
    };
    let stream = TcpStream::connect((&**host, *port)).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
    let (connection, task) = MultiplexedConnection::new_with_config(
        info.redis_settings(),
        Batching::new(stream),
        config,
    )
    .await?;
    tokio::spawn(after_other_tasks(task));
    Ok(connection)
}

/// Tokio runs a task straight after the one that woke it, which would make each request a write of
/// its own. Going to the back of the queue first lets the other tasks add theirs.
async fn after_other_tasks(task: impl Future<Output = ()>) {
    let (mut task, mut is_its_turn) = (pin!(task), true);
    poll_fn(|context| {
        is_its_turn = !is_its_turn;
        if is_its_turn {
            return task.as_mut().poll(context);
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
