//! SHOW POOLS.

use super::{Console, merged};
use crate::model::{
    CLIENT_STATES, CONSOLE_DATABASE, Failure, Pool, PoolKey, PoolerDatabase, PoolerLoad, PoolerUser, Row,
    SERVER_STATES, Table,
};
use crate::source::pgwire::RawRow;

const CLIENT_COLUMNS: [&str; CLIENT_STATES.len()] =
    ["cl_active", "cl_waiting", "cl_active_cancel_req", "cl_waiting_cancel_req", "cl_cancel_req"];
const SERVER_COLUMNS: [&str; SERVER_STATES.len()] =
    ["sv_active", "sv_idle", "sv_used", "sv_tested", "sv_login", "sv_active_cancel", "sv_being_canceled"];
const LOAD_COLUMNS: [&str; 3] = ["cl_active", "cl_waiting", "sv_active"];

impl Console {
    /// One sample. Most pools are idle, and their rows are only glanced at.
    pub async fn load(&self) -> Result<PoolerLoad, Failure> {
        let (mut loaded, mut positions, mut clients) = (Table::default(), None, 0_u64);
        let reading = self.wire.each_row("SHOW POOLS", &self.meter, |row| {
            let positions = positions.get_or_insert_with(|| LOAD_COLUMNS.map(|column| row.position(column)));
            let [active, waiting, busy] = counts(row, positions);
            clients = clients.saturating_add(waiting).saturating_add(active);
            if waiting > 0 || busy > 0 {
                row.add_to(&mut loaded);
            }
        });
        reading.await?;
        let pools = merged(parse(&loaded), |a, b| a.key.cmp(&b.key), Pool::absorb);
        Ok(PoolerLoad { pools: pools.iter().filter_map(Pool::load).collect(), clients: Some(clients) })
    }
}

fn counts(row: RawRow, positions: &[Option<usize>; 3]) -> [u64; 3] {
    let mut counts = [0; 3];
    let needed = positions.iter().flatten().max().map_or(0, |last| last + 1);
    for (index, cell) in row.cells().take(needed).enumerate().filter(|(_, cell)| *cell != Some(b"0")) {
        if let Some(column) = positions.iter().position(|position| *position == Some(index)) {
            counts[column] =
                cell.and_then(|cell| str::from_utf8(cell).ok()?.trim().parse().ok()).unwrap_or(0);
        }
    }
    counts
}

pub fn parse(table: &Table) -> Vec<Pool> {
    table.rows().filter_map(pool).collect()
}

fn pool(row: Row) -> Option<Pool> {
    (row.text("database")? != CONSOLE_DATABASE).then(|| Pool {
        key: PoolKey::of(row),
        clients: CLIENT_COLUMNS.map(|column| row.number(column)),
        servers: SERVER_COLUMNS.map(|column| row.number(column)),
        longest_wait_seconds: row.seconds("maxwait", "maxwait_us"),
        mode: row.text("pool_mode").map(str::to_owned),
        size: None,
        reserve_size: None,
    })
}

/// Both lists are sorted by name. SHOW DATABASES has already put the default in for an unset size.
pub fn set_sizes(pools: &mut [Pool], databases: &[PoolerDatabase], users: &[PoolerUser]) {
    for pool in pools {
        let database = databases.binary_search_by(|it| it.name.cmp(&pool.key.database)).ok();
        let database = database.map(|index| &databases[index]);
        let user = users.binary_search_by(|it| it.name.cmp(&pool.key.user)).ok().map(|index| &users[index]);
        pool.size = user.and_then(|it| it.pool_size).or(database.and_then(|it| it.pool_size));
        pool.reserve_size = user.and_then(|it| it.reserve_size).or(database.and_then(|it| it.reserve_size));
    }
}
