//! Why a pool that is at its size serves no more clients: what most of its servers are doing.

use std::collections::BTreeMap;

use super::holds::{Hold, Watch};
use super::locks::{Chain, kill};
use super::scene::{Scene, group};
use super::{Cause, Finding, LONG, growth};
use crate::explain::words::{count, duration, who, who_and_what};
use crate::model::longest_first;
use crate::model::{Kind, Pool, Server, SessionState};

/// A pool's servers, sorted by what holds them.
pub(super) struct Holders<'w, 'a> {
    watch: &'w Watch<'a>,
    pool: &'a Pool,
    total: usize,
    by_hold: BTreeMap<Hold, Vec<&'a Server>>,
}

impl<'w, 'a> Holders<'w, 'a> {
    pub fn new(watch: &'w Watch<'a>, pool: &'a Pool, servers: &[&'a Server]) -> Self {
        let hold = |server: &Server| watch.hold(server, pool.mode.as_deref());
        // Short lock waits count beside a long one, or when they fill the pool at look after look.
        let contended = |scene: &'a Scene<'a>| {
            let servers = scene.servers(&pool.key);
            2 * servers.iter().filter(|server| scene.is_blocked(server)).count() >= servers.len().max(1)
        };
        let locked = servers.iter().any(|server| hold(server) == Hold::Lock)
            || watch.seconds() >= LONG && watch.scenes().all(contended);
        let by_hold = group(servers.iter().copied(), |server| {
            if locked && watch.now.is_blocked(server) { Hold::Lock } else { hold(server) }
        });
        Self { watch, pool, total: servers.len(), by_hold: by_hold.into_iter().collect() }
    }

    fn with(&self, hold: Hold) -> &[&'a Server] {
        self.by_hold.get(&hold).map_or(&[], Vec::as_slice)
    }

    fn finding(&self, servers: impl IntoIterator<Item = &'a Server>) -> Finding {
        let held = servers.into_iter().filter(|server| server.client.is_some());
        let holders = held.map(|server| self.watch.now.holder(server, self.pool.mode.as_deref()));
        Finding { holders: longest_first(holders.collect()), ..Finding::default() }
    }

    fn share(&self, servers: usize) -> String {
        format!("{servers} of {}", count(self.total, "server"))
    }

    /// The causes that together hold half of the servers or more, the largest first.
    pub fn stuck(&self) -> Vec<Finding> {
        let mut holds = [Hold::Lock, Hold::IdleInTransaction, Hold::Slow, Hold::Session];
        holds.sort_by_key(|hold| std::cmp::Reverse(self.with(*hold).len()));
        let largest = self.with(holds[0]).len();
        let explained: usize = holds.iter().map(|hold| self.with(*hold).len()).sum();
        if largest == 0 || 2 * explained < self.total || self.with(Hold::Statement).len() > largest {
            return Vec::new();
        }
        let matters =
            |hold: &Hold| self.with(*hold).len() == largest || 4 * self.with(*hold).len() >= self.total;
        holds.into_iter().filter(matters).filter_map(|hold| self.blame(hold)).collect()
    }

    fn blame(&self, hold: Hold) -> Option<Finding> {
        let servers = self.with(hold);
        let mut found = self.finding(servers.iter().copied());
        let share = self.share(servers.len());
        if hold == Hold::Lock {
            let chain = self.chain(servers);
            found.summary = format!("Lock waits hold {share}. {}", chain.summary());
            found.advice = chain.advice(Kind::Postgres);
            return Some(Finding {
                cause: Cause::LockWait,
                root_blockers: chain.roots,
                chain: chain.between,
                ..found
            });
        }
        let first = found.holders.first()?;
        let last_resort = first.pid.map_or(String::new(), |pid| {
            format!(" If its work may be lost, {} frees its server.", kill(Kind::Postgres, pid))
        });
        (found.cause, found.summary, found.advice) = match hold {
            Hold::IdleInTransaction => (
                Cause::IdleInTransaction,
                format!("Clients hold {share} in open transactions and send nothing. The longest is {}.", who_and_what(first)),
                format!("Have that application commit or roll back before it does other work.{last_resort} The pooler's idle_transaction_timeout bounds such holds."),
            ),
            Hold::Slow => (
                Cause::SlowQueries,
                format!("Long statements that wait on no lock hold {share}. The longest is {}.", who_and_what(first)),
                format!("Look the statement up in pg_stat_activity, and tune it or give such work its own pool.{last_resort} statement_timeout bounds such holds."),
            ),
            _ => (
                Cause::SessionPooling,
                format!("In session mode, clients keep {share} between statements too. The first is {}.", who(first)),
                "Use pool_mode = transaction if the applications allow it. Otherwise have them close idle connections, or raise pool_size to the number that they keep open.".to_owned(),
            ),
        };
        if hold == Hold::Session && found.holders.iter().any(|it| it.state == SessionState::Unknown) {
            let missing = growth::what_would_decide(self.watch.now, self.pool);
            found.summary += " Whether they have a transaction open can't be seen.";
            found.advice +=
                format!(" Transaction mode is no cure for an open transaction. {missing}").trim_end();
        }
        Some(found)
    }

    fn chain(&self, blocked: &[&'a Server]) -> Chain {
        let (scene, database) = (self.watch.now, &self.pool.key.database);
        let mut whole = Chain::default();
        for side in scene.sides(database) {
            let sessions = blocked.iter().filter_map(|server| scene.session(server));
            let here: Vec<_> = sessions.filter(|(at, _)| std::ptr::eq(*at, side)).map(|(_, it)| it).collect();
            let chain = side.graph.chain(&here, |session| scene.unmask(database, session));
            whole.roots.extend(chain.roots);
            whole.between.extend(chain.between);
        }
        whole
    }

    /// Young statements may yet prove slow, so only servers that were seen to change hands count.
    pub fn turning(&self) -> Option<Finding> {
        let brief = self.with(Hold::Brief);
        let turned =
            brief.iter().filter(|server| self.watch.turned_over(server, self.pool.mode.as_deref())).count();
        let hidden = self.with(Hold::Statement).len();
        (!self.watch.earlier.is_empty() && 2 * turned >= self.total && 2 * hidden < self.total).then(|| Finding {
            cause: Cause::PoolTooSmall,
            summary: format!(
                "The pool is at its size and does short work: {} changed hands within {}. Demand is higher than that.",
                self.share(turned),
                duration(self.watch.seconds())
            ),
            advice: "Raise pool_size if the database has CPU, I/O and connections to spare. Otherwise cut the clients' concurrency, or the work in each transaction.".to_owned(),
            ..self.finding(self.by_hold.values().flatten().copied())
        })
    }

    /// How long to watch for holds that may yet prove long. The console's whole seconds prove one second
    /// only after two.
    pub fn patience(&self) -> f64 {
        let young = self.with(Hold::Brief).len() + self.with(Hold::Transaction).len();
        if young > 0 { 2.0 * LONG } else { 0.0 }
    }

    pub fn undecided(&self) -> Finding {
        let (statements, transactions) = (self.with(Hold::Statement), self.with(Hold::Transaction));
        let missing = growth::what_would_decide(self.watch.now, self.pool);
        let (summary, advice) = if !statements.is_empty() && statements.len() >= transactions.len() {
            (
                format!(
                    "Unanswered statements hold {}. They may be slow or may wait on locks.",
                    self.share(statements.len())
                ),
                "The holders' wait_event in pg_stat_activity tells which. If their pids are not there, `pooler` links the wrong database or another pooler is in between.",
            )
        } else if !transactions.is_empty() {
            (
                format!(
                    "Clients keep {} while they go on working, as in a long transaction, a COPY or replication.",
                    self.share(transactions.len())
                ),
                "Look at what the holders do. Shorter transactions would give the servers back sooner.",
            )
        } else {
            (
                "The pool is at its size, and no one kind of work holds most of it.".to_owned(),
                "Look again in a moment.",
            )
        };
        Finding {
            summary,
            advice: if missing.is_empty() { advice.to_owned() } else { missing },
            ..self.finding(self.by_hold.values().flatten().copied())
        }
    }
}
