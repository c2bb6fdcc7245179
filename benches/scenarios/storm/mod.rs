//! Pile-ups of thousands: what watching them costs the server and a bystander, and who is named as the head.

mod database;
mod pooler;
mod window;

use crate::report::Row;
use crate::rig::Scale;

pub fn run(scale: Scale) -> Vec<Row> {
    let mut rows = database::postgres(scale);
    rows.extend(database::mariadb(scale));
    rows.extend(database::mysql(scale));
    rows.extend(pooler::pgbouncer(scale));
    rows
}
