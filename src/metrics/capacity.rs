//! How many connections a database's poolers may open to its server.

use std::collections::HashMap;

use crate::coverage::address_of;
use crate::model::{Limit, PoolerDatabase, PoolerFacts};

/// Counts the present pools of every database that the pooler sends to the same server as `database`, since
/// they share its ceiling. `None` when a size is unknown, or the pooler has no such database.
pub fn capacity(facts: &PoolerFacts, database: &str) -> Option<Limit> {
    let linked = facts.databases.iter().find(|it| it.name == database)?;
    let server = address_of(linked);
    let same_server = facts.databases.iter().filter(|it| address_of(it) == server);
    let databases: HashMap<&str, &PoolerDatabase> = same_server.map(|it| (it.name.as_str(), it)).collect();
    let users: HashMap<&str, _> =
        facts.users.iter().map(|it| (it.name.as_str(), it.max_connections)).collect();
    let any_user = facts.tables.setting("max_user_connections").and_then(|value| value.parse().ok());
    let any_user = any_user.filter(|limit| *limit > 0).map_or(Limit::Unlimited, Limit::At);

    let (mut by_database, mut by_user) = (HashMap::new(), HashMap::new());
    for pool in &facts.pools {
        let Some(database) = databases.get(pool.key.database.as_str()) else { continue };
        let database_limit = database.max_connections?;
        let user_limit = users.get(pool.key.user.as_str()).copied().flatten().unwrap_or(any_user);
        let most = pool.size?.plus(Limit::At(pool.reserve_size?)).min(database_limit).min(user_limit);
        for (sums, name, limit) in [
            (&mut by_database, &pool.key.database, database_limit),
            (&mut by_user, &pool.key.user, user_limit),
        ] {
            let sum = sums.entry(name).or_insert(Limit::At(0));
            *sum = sum.plus(most).min(limit);
        }
    }
    [by_database, by_user].map(|sums| sums.into_values().fold(Limit::At(0), Limit::plus)).into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Pool, PoolKey, PoolerUser};

    #[test]
    fn it_sums_the_pools_of_one_server_within_each_limit() {
        let mut facts = PoolerFacts::default();
        assert_eq!(capacity(&facts, "shop"), None);
        for (name, host) in [("blog", "localhost"), ("shop", "127.0.0.1"), ("wiki", "two")] {
            let (host, max_connections) = (Some(host.into()), Some(Limit::Unlimited));
            facts.databases.push(PoolerDatabase {
                name: name.into(),
                host,
                max_connections,
                ..Default::default()
            });
            for user in ["app", "batch"] {
                let (size, reserve_size) = (Some(Limit::At(10)), Some(2));
                facts.pools.push(Pool {
                    key: PoolKey::new(name, user),
                    size,
                    reserve_size,
                    ..Pool::default()
                });
            }
        }
        assert_eq!(capacity(&facts, "shop"), Some(Limit::At(48)));
        assert_eq!(capacity(&facts, "shpo"), None);
        facts.pools[2].size = Some(Limit::Unlimited);
        assert_eq!(capacity(&facts, "shop"), Some(Limit::Unlimited));
        facts.databases[1].max_connections = Some(Limit::At(15));
        assert_eq!(capacity(&facts, "shop"), Some(Limit::At(39)));
        let limited = |name: &str| PoolerUser {
            name: name.into(),
            max_connections: Some(Limit::At(5)),
            ..Default::default()
        };
        facts.users = vec![limited("app"), limited("batch")];
        assert_eq!(capacity(&facts, "shop"), Some(Limit::At(10)));
    }
}
