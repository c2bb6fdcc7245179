//! On-demand reads. Calls that wait together share one, and it starts after the last of them arrived.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use super::budget::Purpose;
use super::link::{Link, Read};
use super::reads::{ReadDatabaseEvidence, ReadPoolerEvidence, ReadSnapshot, ReadSockets};
use crate::model::{DatabaseEvidence, Failure, PoolerEvidence, Snapshot, SocketFilter, Sockets};

/// Ten reads a second.
const PAUSE: Duration = Duration::from_millis(100);

pub type Reply<T> = oneshot::Sender<Result<T, Failure>>;

pub enum Request {
    Snapshot(Reply<Arc<Snapshot>>),
    Sockets(SocketFilter, Reply<Arc<Sockets>>),
    PoolerEvidence(Reply<Arc<PoolerEvidence>>),
    DatabaseEvidence(Reply<Arc<DatabaseEvidence>>),
}

impl Request {
    fn abandoned(&self) -> bool {
        match self {
            Self::Snapshot(reply) => reply.is_closed(),
            Self::Sockets(_, reply) => reply.is_closed(),
            Self::PoolerEvidence(reply) => reply.is_closed(),
            Self::DatabaseEvidence(reply) => reply.is_closed(),
        }
    }
}

pub async fn serve(link: &Link, requests: &mut UnboundedReceiver<Request>) {
    let mut waiting = Vec::new();
    let mut earliest = Instant::now();
    while !waiting.is_empty() || requests.recv_many(&mut waiting, usize::MAX).await > 0 {
        earliest = earliest.max(Instant::now() + link.wait_for(Purpose::Demand));
        if earliest > Instant::now() {
            sleep_until(earliest).await;
        }
        waiting.extend(std::iter::from_fn(|| requests.try_recv().ok()));
        waiting.retain(|request| !request.abandoned());
        let Some(kind) = waiting.first().map(std::mem::discriminant) else { continue };
        earliest = Instant::now() + PAUSE;
        let alike = waiting.extract_if(.., |request| std::mem::discriminant(request) == kind).collect();
        Box::pin(answer(link, alike)).await;
    }
}

async fn answer(link: &Link, requests: Vec<Request>) {
    let (mut snapshots, mut poolers, mut databases) = (Vec::new(), Vec::new(), Vec::new());
    let mut sockets = HashMap::<_, Vec<_>>::new();
    for request in requests {
        match request {
            Request::Snapshot(reply) => snapshots.push(reply),
            Request::Sockets(filter, reply) => sockets.entry(filter).or_default().push(reply),
            Request::PoolerEvidence(reply) => poolers.push(reply),
            Request::DatabaseEvidence(reply) => databases.push(reply),
        }
    }
    share(link, ReadSnapshot, snapshots).await;
    share(link, ReadPoolerEvidence, poolers).await;
    share(link, ReadDatabaseEvidence, databases).await;
    if !sockets.is_empty() {
        let (filters, replies): (Vec<_>, Vec<_>) = sockets.into_iter().unzip();
        let report = |outcome: Result<Vec<Sockets>, Failure>| match outcome {
            Ok(each) => replies.into_iter().zip(each).for_each(|(to, one)| send(to, &Ok(Arc::new(one)))),
            Err(failure) => send(replies.into_iter().flatten(), &Err(failure)),
        };
        link.read(Purpose::Demand, &ReadSockets(filters), report).await;
    }
}

/// One read for all of these callers, if there are any.
async fn share<R: Read<Output: Clone>>(link: &Link, read: R, replies: Vec<Reply<R::Output>>) {
    if !replies.is_empty() {
        link.read(Purpose::Demand, &read, |outcome| send(replies, &outcome)).await;
    }
}

fn send<T: Clone>(replies: impl IntoIterator<Item = Reply<T>>, outcome: &Result<T, Failure>) {
    for reply in replies {
        // A caller may have given up.
        let _ = reply.send(outcome.clone());
    }
}
