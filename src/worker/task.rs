//! A worker's task, from its start to its goodbye.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::OptionFuture;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::link::Link;
use super::request::Request;
use super::{Queues, Shared, Target, Trackers, activity, login, on_demand, opener, poller, sampler};
use crate::config::TargetConfig;
use crate::model::Kind;

const FAREWELL: Duration = Duration::from_millis(500);

impl Target {
    /// Starts the worker, which polls after `first_poll`, or with `None` never. It first lets the worker that
    /// it replaces end, so that the two never hold connections together.
    pub fn start(
        config: Arc<TargetConfig>,
        first_poll: Option<Duration>,
        replaces: Option<Arc<Self>>,
        shared: Arc<Shared>,
        trackers: &Trackers,
        tasks: &TaskTracker,
    ) -> Arc<Self> {
        let first_poll = first_poll.filter(|_| config.endpoint.kind != Kind::Sqlite);
        let (requests, received) = mpsc::unbounded_channel();
        let target = Arc::new(Self {
            polled: first_poll.is_some(),
            state: watch::Sender::default(),
            queues: Mutex::new(Queues::new(config.max_pools)),
            demand: Mutex::default(),
            tracked: trackers.for_worker(&config),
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
                on_demand::serve(&self, &link, &mut requests),
            )
        };
        self.stop.run_until_cancelled(duties).await;
        self.save_demand();
        let _ = tokio::time::timeout(FAREWELL, link.close()).await;
    }
}
