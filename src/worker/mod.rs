//! A target and its worker: one task that owns the connection and publishes what it learns.

mod activity;
mod budget;
mod deadline;
mod highest;
mod incident_log;
mod link;
mod linked;
mod login;
mod opener;
mod overflow;
mod poller;
mod pool_demand;
mod queues;
mod reads;
mod requests;
mod sampler;
mod schedule;
mod shared;
mod sizing;
mod stalls;
mod state;
mod trackers;
mod usual;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::link::Link;
use self::linked::Tracked;
pub use self::pool_demand::ServerPressure;
pub use self::queues::{HISTORY_SECONDS, PoolSamples, Queues, Sampled};
use self::requests::{LastReads, Request};
pub use self::shared::Shared;
use self::sizing::Demand;
pub use self::state::TargetState;
use crate::config::TargetConfig;
use crate::model::{Kind, Moment, PoolerLoad};
use crate::sync::lock;

const FAREWELL: Duration = Duration::from_millis(500);

pub struct Target {
    pub config: Arc<TargetConfig>,
    /// Whether its worker polls, or only reads on demand.
    pub polled: bool,
    pub shared: Arc<Shared>,
    state: watch::Sender<Arc<TargetState>>,
    queues: Mutex<Queues>,
    demand: Mutex<Demand>,
    stalls: Arc<Mutex<Tracked>>,
    last_reads: Mutex<LastReads>,
    requests: mpsc::UnboundedSender<Request>,
    stop: CancellationToken,
    /// Cancelled once the worker has closed its connection.
    ended: CancellationToken,
}

impl Target {
    /// Starts the worker, which polls after `first_poll`, or with `None` never. It first lets the worker that
    /// it replaces end, so that the two never hold connections together.
    pub fn start(
        config: Arc<TargetConfig>,
        first_poll: Option<Duration>,
        replaces: Option<Arc<Self>>,
        shared: Arc<Shared>,
        tasks: &TaskTracker,
    ) -> Arc<Self> {
        let first_poll = first_poll.filter(|_| config.endpoint.kind != Kind::Sqlite);
        let (requests, received) = mpsc::unbounded_channel();
        let target = Arc::new(Self {
            polled: first_poll.is_some(),
            state: watch::Sender::default(),
            queues: Mutex::new(Queues::new(config.max_pools)),
            demand: Mutex::default(),
            stalls: shared.tracker_for(&config),
            last_reads: Mutex::default(),
            requests,
            stop: CancellationToken::new(),
            ended: CancellationToken::new(),
            config,
            shared,
        });
        tasks.spawn(target.clone().work(first_poll, replaces, received));
        target
    }

    async fn work(
        self: Arc<Self>,
        first_poll: Option<Duration>,
        replaces: Option<Arc<Self>>,
        mut requests: mpsc::UnboundedReceiver<Request>,
    ) {
        let _ended = self.ended.drop_guard_ref();
        if let Some(before) = replaces {
            before.ended.cancelled().await;
            self.inherit_demand(&before);
            tokio::time::sleep(opener::CLOSING).await;
        }
        let link = Link::new(self.config.clone(), self.shared.clone());
        let sample_interval = self.config.sample_interval.filter(|_| self.polled);
        let activity_interval = self.config.activity_interval.filter(|_| self.polled);
        let duties = async {
            tokio::join!(
                OptionFuture::from(first_poll.map(|delay| poller::run(&self, &link, delay))),
                OptionFuture::from(sample_interval.map(|interval| sampler::run(&self, &link, interval))),
                OptionFuture::from(
                    activity_interval.map(|every| Box::pin(activity::run(&self, &link, every)))
                ),
                OptionFuture::from(self.polled.then(|| login::run(&self, &link))),
                requests::serve(&self, &link, &mut requests),
            )
        };
        self.stop.run_until_cancelled(duties).await;
        self.save_demand();
        let _ = tokio::time::timeout(FAREWELL, link.close()).await;
    }

    /// Ends the worker and closes its connection.
    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub fn state(&self) -> Arc<TargetState> {
        self.state.borrow().clone()
    }

    pub fn queues(&self) -> MutexGuard<'_, Queues> {
        lock(&self.queues)
    }

    pub fn last_reads(&self) -> MutexGuard<'_, LastReads> {
        lock(&self.last_reads)
    }

    /// Waits for the first poll to end.
    pub async fn attempted(&self) {
        let _ = self.state.subscribe().wait_for(|state| state.latest.is_some()).await;
    }

    fn update(&self, change: impl FnOnce(&mut TargetState)) {
        self.state.send_modify(|state| change(Arc::make_mut(state)));
        self.shared.next_generation();
    }

    /// Takes in a pooler's load: a sample's, with the pause until the next, or a poll's.
    fn observe(&self, load: &PoolerLoad, now: Moment, pause: Option<Duration>) {
        let (state, loads) = (self.state(), load.pools.as_slice());
        if let Some(listed) = state.listed() {
            let queues = &Vec::from_iter(loads.iter().filter(|load| load.waiting > 0).cloned());
            self.queues().record(queues, listed, now.instant, pause);
            self.track_stalls(Some(loads), state.refuses_clients(load.clients), now);
            self.track_demand(loads, now, pause);
        }
    }

    /// A sample or a poll failed.
    fn lose_sight(&self) {
        self.queues().interrupt();
        self.track_stalls(None, false, Moment::now());
    }
}
