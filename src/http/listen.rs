//! Accepts connections, and closes those that are too slow or too many.

use std::collections::HashMap;
use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{Id, JoinSet};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Routes;

/// For a request's head, and again for its body.
pub const SEND_WITHIN: Duration = Duration::from_secs(10);
/// Between requests. hyper's own timer would count this as a slow head, and close a scraper's connection.
const IDLE: Duration = Duration::from_secs(300);
const MAX_HEAD_BYTES: usize = 64 * 1024;

/// `:9127` is every address, IPv6 too where the machine has it.
pub async fn bind(address: &str) -> io::Result<TcpListener> {
    match address.strip_prefix(':').and_then(|port| port.parse::<u16>().ok()) {
        Some(port) => {
            let any = [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
            TcpListener::bind(&any[..]).await
        }
        None => TcpListener::bind(address).await,
    }
}

/// The sockets of systemd's socket activation.
pub fn inherit() -> io::Result<Vec<TcpListener>> {
    let mut passed = listenfd::ListenFd::from_env();
    if passed.len() == 0 {
        return Err(io::Error::other("systemd passed no socket; start it from a .socket unit"));
    }
    let sockets = (0..passed.len()).filter_map(|index| passed.take_tcp_listener(index).transpose());
    let adopt =
        |socket: std::net::TcpListener| socket.set_nonblocking(true).and(TcpListener::from_std(socket));
    sockets.map(|socket| socket.and_then(adopt)).collect()
}

/// At the limit, a new connection takes the place of the one that has been quiet longest. So a flood of
/// connections can't keep a scraper out.
pub async fn serve(listeners: &[TcpListener], routes: Arc<Routes>) {
    let most = routes.fleet.shared.descriptors.http_connections();
    let mut tasks = JoinSet::new();
    let mut open = HashMap::<Id, (Clock, tokio::task::AbortHandle)>::new();
    loop {
        let accept = |context: &mut Context| {
            listeners
                .iter()
                .map(|listener| listener.poll_accept(context))
                .find(Poll::is_ready)
                .unwrap_or(Poll::Pending)
        };
        // An evicted connection keeps its descriptor until its task has ended.
        let room = tasks.len() <= most;
        tokio::select! {
            biased;
            Some(ended) = tasks.join_next_with_id() => {
                open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            accepted = poll_fn(accept), if room => match accepted {
                Ok((stream, peer)) => {
                    if open.len() >= most {
                        let quiet = open.values().map(|(clock, task)| (*clock.lock(), task));
                        let quietest = quiet.min_by_key(|((phase, since), _)| (*phase == Phase::Busy, *since));
                        quietest.inspect(|(_, task)| task.abort());
                    }
                    let clock = Clock(Arc::new(Mutex::new((Phase::Head, Instant::now()))));
                    let task = tasks.spawn(connection(stream, peer.ip().to_canonical(), clock.clone(), routes.clone()));
                    open.insert(task.id(), (clock, task));
                }
                Err(error) => {
                    tracing::debug!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(50)).await;
                }
            },
        }
    }
}

async fn connection(stream: TcpStream, peer: IpAddr, clock: Clock, routes: Arc<Routes>) {
    let _ = stream.set_nodelay(true);
    let stream = Watched { stream, clock: clock.clone() };
    let web = routes.web();
    let Some(tls) = &web.tls else { return exchange(stream, peer, false, clock, routes).await };
    match timeout(SEND_WITHIN, Box::pin(tls.accept(stream))).await {
        Ok(Ok((stream, certified))) => Box::pin(exchange(stream, peer, certified, clock, routes)).await,
        Ok(Err(error)) => tracing::debug!(%peer, %error, "TLS handshake failed"),
        Err(_) => {}
    }
}

/// Answers requests until the connection ends or its clock runs out.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: IpAddr,
    certified: bool,
    clock: Clock,
    routes: Arc<Routes>,
) {
    let service = service_fn(|request| async {
        clock.enter(Phase::Busy);
        let response = routes.respond(request, peer, certified).await;
        clock.enter(Phase::Idle);
        Ok::<_, Infallible>(response)
    });
    let mut builder = http1::Builder::new();
    builder.header_read_timeout(None).max_buf_size(MAX_HEAD_BYTES);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let mut alarm = pin!(sleep_until(Instant::now()));
    poll_fn(|context| {
        if serving.as_mut().poll(context).is_ready() {
            return Poll::Ready(());
        }
        let Some(deadline) = clock.deadline() else { return Poll::Pending };
        if alarm.deadline() != deadline {
            alarm.as_mut().reset(deadline);
        }
        alarm.as_mut().poll(context)
    })
    .await;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Head,
    Busy,
    Idle,
}

/// What a connection is doing, and since when.
#[derive(Clone)]
struct Clock(Arc<Mutex<(Phase, Instant)>>);

impl Clock {
    fn lock(&self) -> MutexGuard<'_, (Phase, Instant)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn enter(&self, phase: Phase) {
        *self.lock() = (phase, Instant::now());
    }

    fn deadline(&self) -> Option<Instant> {
        match *self.lock() {
            (Phase::Head, since) => Some(since + SEND_WITHIN),
            (Phase::Busy, _) => None,
            (Phase::Idle, since) => Some(since + IDLE),
        }
    }
}

/// Starts the clock for a request's head at its first byte.
struct Watched {
    stream: TcpStream,
    clock: Clock,
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(context, buffer);
        if read.is_ready() && self.clock.lock().0 == Phase::Idle {
            self.clock.enter(Phase::Head);
        }
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
