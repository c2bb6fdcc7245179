//! Reads the setups off the live targets, and keeps the history's copies up to date.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::config::TargetConfig;
use crate::coverage::{Coverage, server_behind};
use crate::fleet::{Fleet, Roster};
use crate::model::{
    Cause, DatabaseSetup, Limit, PoolerDatabase, PoolerFacts, PoolerSetup, ServerSetup, Setup, UserSetup,
};
use crate::sizing::left_out_cause;
use crate::worker::{ServerPressure, Target};

/// Well within the time that samples wait for a diagnosis.
const EVERY: Duration = Duration::from_secs(2);
/// Setups are compared with the saved ones for at most this share of the time.
const SAVING_SHARE: f64 = 0.001;
const SAVE_AT_LEAST_EVERY: Duration = Duration::from_secs(300);

/// Never returns.
pub async fn keep(fleet: &Fleet) {
    let mut saved = Saved::default();
    let (mut due, mut told) = (Instant::now(), Vec::new());
    let roster = fleet.complete_roster().await;
    for (name, stored) in fleet.shared.history.setups().await.unwrap_or_default() {
        if let (Some(target), Setup::Pooler(setup)) =
            (roster.get(&name).and_then(|it| it.target.as_ref()), stored.setup)
        {
            target.demand().restore(&setup);
        }
    }
    drop(roster);
    loop {
        sleep(EVERY).await;
        let roster = fleet.roster();
        told = tell_poolers(&roster, told);
        if Instant::now() >= due {
            let start = Instant::now();
            saved.update(fleet, &roster).await;
            due = start + start.elapsed().div_f64(SAVING_SHARE).min(SAVE_AT_LEAST_EVERY);
        }
    }
}

/// Hashes of the setups in the history.
#[derive(Default)]
struct Saved {
    hasher: RandomState,
    hashes: HashMap<String, u64>,
    names: Option<u64>,
    storage_errors: u64,
}

impl Saved {
    async fn update(&mut self, fleet: &Fleet, roster: &Roster) {
        // After an error, a write may have been dropped, or the whole store replaced.
        let storage_errors = fleet.shared.history.health().errors;
        if storage_errors != self.storage_errors && fleet.shared.history.health().failing.is_none() {
            *self = Self { storage_errors, ..Self::default() };
        }
        let names = Vec::from_iter(roster.polled().map(|target| &target.config.name));
        let hash = Some(self.hasher.hash_one(&names));
        if std::mem::replace(&mut self.names, hash) != hash {
            let names: HashSet<String> = names.into_iter().cloned().collect();
            self.hashes.retain(|name, _| names.contains(name));
            fleet.shared.history.keep_setups(names);
        }
        // In memory a setup serves only while its target is down, and an idle pooler then has nothing to report.
        let on_disk = fleet.shared.history.health().path.is_some();
        let useful = |it: &&Arc<Target>| on_disk || !it.config.poolers.is_empty() || it.demand().was_seen();
        for target in roster.polled().filter(useful) {
            // The loop that records incidents shares this task.
            tokio::task::consume_budget().await;
            let Some(setup) = of(roster, target) else { continue };
            let hash = self.hasher.hash_one(&setup);
            if self.hashes.insert(target.config.name.clone(), hash) != Some(hash) {
                fleet.shared.history.save_setup(&target.config.name, &setup);
            }
        }
    }
}

/// Passes each database's cores and open incident on to its poolers. Returns those that were told something.
fn tell_poolers(roster: &Roster, told_before: Vec<Arc<Target>>) -> Vec<Arc<Target>> {
    let mut news: HashMap<String, (Arc<Target>, HashMap<String, ServerPressure>)> =
        told_before.into_iter().map(|it| (it.config.name.clone(), (it, HashMap::new()))).collect();
    for database in roster.polled().filter(|it| !it.config.poolers.is_empty()) {
        let latest = database.open_incidents().into_iter().filter_map(|open| open.latest);
        let mut stalls = Vec::from_iter(latest.flat_map(|latest| latest.findings));
        // A server that is full for others, or an idle transaction, doesn't lengthen a pool's holds.
        stalls.retain(|it| {
            matches!(left_out_cause(it), Some(Cause::LockWait | Cause::ReplicationWait | Cause::DatabaseBusy))
        });
        if stalls.is_empty() && database.config.cpus.is_none() {
            continue;
        }
        let poolers = Vec::from_iter(roster.poolers_of(&database.config).filter_map(|it| it.target.as_ref()));
        let cpus = database.config.cpus.map(|cpus| cpus as f64 / poolers.len() as f64);
        for pooler in poolers {
            let state = pooler.state();
            let Some(facts) = state.snapshot().and_then(|it| it.pooler()) else { continue };
            let (_, servers) =
                news.entry(pooler.config.name.clone()).or_insert((pooler.clone(), HashMap::new()));
            for entry in leading_to(database, pooler, facts) {
                let stall = stalls.iter().find_map(|it| match it.cause {
                    Cause::LockWait if it.database.is_some() && it.database != entry.backend_database => None,
                    Cause::LockWait => Some((it.cause, Some(it.waiting_clients))),
                    cause => Some((cause, None)),
                });
                let known = servers.entry(entry.name.clone()).or_default();
                *known = ServerPressure { cpus: known.cpus.or(cpus), stall: known.stall.or(stall) };
            }
        }
    }
    let tell = |(pooler, servers): (Arc<Target>, HashMap<_, _>)| {
        let told = !servers.is_empty();
        pooler.demand().servers = servers;
        told.then_some(pooler)
    };
    news.into_values().filter_map(tell).collect()
}

/// `None` while the target is down, and for a database without a pooler.
pub fn of(roster: &Roster, target: &Target) -> Option<Setup> {
    match target.state().snapshot()?.pooler() {
        Some(facts) => of_pooler(target, facts).map(Setup::Pooler),
        None => (!target.config.poolers.is_empty()).then(|| Setup::Server(of_server(roster, target))),
    }
}

/// The other names that it answers to.
pub fn groups(config: &TargetConfig) -> Vec<String> {
    config.groups.iter().chain(&config.listed_in).cloned().collect()
}

fn of_pooler(target: &Target, facts: &PoolerFacts) -> Option<PoolerSetup> {
    let rows: HashMap<_, _> =
        facts.tables.databases.as_ref()?.rows().map(|row| (row.text("name"), row)).collect();
    let database = |it: &PoolerDatabase| {
        let cell = |column| rows.get(&Some(&*it.name))?.text(column).filter(|text| !text.is_empty());
        DatabaseSetup {
            name: it.name.clone(),
            server: server_behind(&target.config.endpoint, it),
            host: it.host.clone(),
            port: it.port,
            backend_database: it.backend_database.clone(),
            forced_user: cell("force_user").map(str::to_owned),
            mode: cell("pool_mode").map(str::to_owned),
            size: it.pool_size,
            reserve: it.reserve_size.unwrap_or(0),
            limit: it.max_connections.and_then(Limit::finite),
        }
    };
    let users = facts.users.iter().map(|it| UserSetup {
        name: it.name.clone(),
        size: it.pool_size,
        reserve: it.reserve_size,
        limit: it.max_connections.and_then(Limit::finite),
    });
    let setting = |key| facts.tables.setting(key).filter(|value| !value.is_empty());
    let (wildcard, clients_peak) = {
        let demand = target.demand();
        (demand.wildcard.clone(), demand.clients_peak())
    };
    Some(PoolerSetup {
        groups: groups(&target.config),
        databases: facts.databases.iter().map(database).collect(),
        users: users.filter(|it| it.size.is_some() || it.reserve.or(it.limit).is_some()).collect(),
        pools: facts.pools.iter().map(|pool| pool.key.clone()).collect(),
        user_limit: setting("max_user_connections").and_then(|value| value.parse().ok()).filter(|it| *it > 0),
        known_users: facts.tables.list("users").filter(|_| setting("auth_user").is_none()),
        wildcard_day: wildcard.as_ref().map(|(day, _)| *day),
        wildcard: wildcard.map(|(_, server)| server),
        max_clients: facts.max_clients,
        clients_peak: clients_peak.map(|(_, peak)| peak).max(facts.clients),
        clients_peak_day: clients_peak.map(|(day, _)| day),
    })
}

fn of_server(roster: &Roster, target: &Target) -> ServerSetup {
    let (config, state) = (&target.config, target.state());
    let facts = state.snapshot().and_then(|it| it.database());
    let (mut routes, mut pooled) = (Vec::new(), Some(0_u64));
    for entry in roster.poolers_of(config) {
        let state = entry.target.as_ref().map(|pooler| (pooler, pooler.state()));
        let Some((pooler, facts)) =
            state.as_ref().and_then(|(it, state)| Some((it, state.snapshot()?.pooler()?)))
        else {
            routes.push((entry.config.name.clone(), None));
            pooled = None;
            continue;
        };
        let databases = leading_to(target, pooler, facts);
        pooled = databases.iter().fold(pooled, |sum, it| Some(sum?.saturating_add(it.connections?)));
        let servers =
            BTreeSet::from_iter(databases.iter().map(|it| server_behind(&entry.config.endpoint, it)));
        routes.extend(servers.is_empty().then(|| (entry.config.name.clone(), None)));
        routes.extend(servers.into_iter().map(|server| (entry.config.name.clone(), Some(server))));
    }
    let total = facts.and_then(|it| it.activity.as_ref()?.total);
    ServerSetup {
        groups: groups(config),
        routes,
        database: config.pooler_database.clone(),
        usable: facts
            .and_then(|it| Some(it.max_connections?.saturating_sub(it.reserved_connections.unwrap_or(0)))),
        direct: total.zip(pooled).map(|(total, pooled)| total.saturating_sub(pooled)),
        cpus: config.cpus,
        diagnosed: config.tools.diagnose,
    }
}

/// The pooler's databases that share the server of `database`, whether or not it is evidence for them.
fn leading_to<'a>(database: &Target, pooler: &Target, facts: &'a PoolerFacts) -> Vec<&'a PoolerDatabase> {
    let coverage = Coverage::new(std::slice::from_ref(&database.config), &facts.databases);
    let covered = facts.databases.iter().filter(|it| coverage.of(&it.name).iter().any(|link| link.certain));
    let server = |it| server_behind(&pooler.config.endpoint, it);
    let servers: HashSet<_> = covered.map(server).collect();
    facts.databases.iter().filter(|it| servers.contains(&server(it))).collect()
}
