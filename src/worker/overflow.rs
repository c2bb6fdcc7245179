//! `max_pools`: pools and databases past it go under `(other)`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use crate::model::{ClientGroup, OTHER, Pool, PoolKey, PoolerDatabase, PoolerFacts, Traffic};

/// Remembers enough of the last poll to keep names stable and the counters of `(other)` from falling.
#[derive(Default)]
pub struct Overflow {
    named: HashSet<PoolKey>,
    totals: HashMap<String, Traffic>,
    other: Traffic,
}

impl Overflow {
    /// `None` when everything fits. `queued` tells the pools that samples have lately seen waiting.
    pub fn cap(
        &mut self,
        facts: &PoolerFacts,
        max: usize,
        queued: impl Fn(&PoolKey) -> bool,
    ) -> Option<PoolerFacts> {
        if [facts.pools.len(), facts.databases.len(), facts.traffic.len()].iter().all(|len| *len <= max) {
            (self.named, self.totals) = Default::default();
            return None;
        }
        let mut ranked: Vec<&Pool> = facts.pools.iter().collect();
        ranked
            .sort_by_cached_key(|it| Reverse((it.waiting(), queued(&it.key), self.named.contains(&it.key))));
        let (named, rest) = ranked.split_at(max.min(ranked.len()));
        self.named = named.iter().map(|pool| pool.key.clone()).collect();
        let mut pools: Vec<Pool> = named.iter().copied().cloned().collect();
        pools.retain(|pool| pool.key != PoolKey::other());
        let rest = rest.iter().chain(named.iter().filter(|pool| pool.key == PoolKey::other())).copied();
        pools.extend(sum(rest, Pool::absorb).map(|pool| Pool { key: PoolKey::other(), ..pool }));
        pools.sort_by(|a, b| a.key.cmp(&b.key));

        let mut names: HashSet<&str> = HashSet::new();
        let of_pools = named.iter().map(|pool| &pool.key.database);
        for name in of_pools.chain(facts.databases.iter().map(|it| &it.name)).filter(|name| *name != OTHER) {
            if names.len() < max {
                names.insert(name);
            }
        }
        let (mut databases, rest): (Vec<_>, Vec<_>) =
            facts.databases.iter().cloned().partition(|it| names.contains(&*it.name));
        let other = sum(rest.iter(), PoolerDatabase::absorb);
        databases.extend(other.map(|database| PoolerDatabase { name: OTHER.to_owned(), ..database }));

        Some(PoolerFacts {
            pools,
            databases,
            traffic: self.traffic(&facts.traffic, &names),
            client_groups: facts.client_groups.as_deref().map(|groups| self.client_groups(groups)),
            ..PoolerFacts::default()
        })
    }

    /// `(other)` gains what its databases gained, as their sum would fall whenever one left it.
    fn traffic(&mut self, all: &[Traffic], names: &HashSet<&str>) -> Vec<Traffic> {
        let (mut rows, rest): (Vec<_>, Vec<_>) =
            all.iter().cloned().partition(|it| names.contains(&*it.database));
        for row in &rest {
            let before = self.totals.get(&row.database).map(|it| it.totals).unwrap_or_default();
            for ((sum, now), before) in self.other.totals.iter_mut().zip(row.totals).zip(before) {
                let Some(now) = now else { continue };
                let gain = now.checked_sub(before.unwrap_or(0)).unwrap_or(now);
                *sum = Some(sum.unwrap_or(0).saturating_add(gain));
            }
        }
        if !all.is_empty() {
            self.totals = all.iter().map(|row| (row.database.clone(), row.clone())).collect();
        }
        if !rest.is_empty() {
            rows.push(Traffic { database: OTHER.to_owned(), totals: self.other.totals });
        }
        rows
    }

    fn client_groups(&self, groups: &[ClientGroup]) -> Vec<ClientGroup> {
        let (other, mut counts) = (PoolKey::other(), BTreeMap::<_, u64>::new());
        for group in groups.iter().filter(|group| group.key.database != crate::model::CONSOLE_DATABASE) {
            let key = self.named.get(&group.key).unwrap_or(&other);
            *counts.entry((key, &group.application_name, &group.state)).or_default() += group.count;
        }
        let group = |((key, application, state), count): ((&PoolKey, &String, &String), u64)| ClientGroup {
            key: key.clone(),
            application_name: application.clone(),
            state: state.clone(),
            login: key.user.clone(),
            count,
        };
        counts.into_iter().map(group).collect()
    }
}

fn sum<'a, T: Clone + 'a>(mut rows: impl Iterator<Item = &'a T>, absorb: fn(&mut T, &T)) -> Option<T> {
    let mut sum = rows.next()?.clone();
    rows.for_each(|row| absorb(&mut sum, row));
    Some(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each row is a database, its waiters and its transactions.
    fn facts(rows: &[(&str, u64, u64)]) -> PoolerFacts {
        let mut facts = PoolerFacts::default();
        for &(name, waiting, transactions) in rows {
            facts.pools.push(Pool {
                key: PoolKey::new(name, "app"),
                clients: [Some(1), Some(waiting), None, None, None],
                longest_wait_seconds: Some(waiting as f64),
                ..Pool::default()
            });
            facts.traffic.push(Traffic { database: name.into(), totals: [Some(transactions); 8] });
        }
        facts
    }

    #[test]
    fn waiters_keep_their_names_and_other_never_falls() {
        let mut overflow = Overflow::default();
        let mut cap = |rows: &[_]| {
            let capped = overflow.cap(&facts(rows), 1, |_| false).unwrap();
            let [other, named] = &capped.pools[..] else { panic!("{:?}", capped.pools) };
            let total = capped.traffic.last().unwrap().totals[0].unwrap();
            (named.key.database.clone(), other.waiting(), other.longest_wait_seconds.unwrap(), total)
        };
        assert_eq!(cap(&[("a", 1, 100), ("b", 2, 10), ("c", 3, 1)]), ("c".into(), 3, 2.0, 110));
        assert_eq!(cap(&[("a", 0, 100), ("b", 0, 11), ("c", 0, 1)]), ("c".into(), 0, 0.0, 111));
        assert_eq!(cap(&[("a", 5, 100), ("b", 0, 11), ("c", 0, 3)]), ("a".into(), 0, 0.0, 113));
        assert_eq!(cap(&[("a", 0, 0), ("b", 0, 2), ("c", 0, 0)]), ("a".into(), 0, 0.0, 115));
        assert!(overflow.cap(&facts(&[("a", 0, 0)]), 1, |_| false).is_none());
    }
}
