//! A known mix of connections reads as exactly that mix.

use super::*;

/// The series of `db_connections` that are above 0, as the JSON of `health_check` has them.
fn states(scrape: &Scrape, name: &str) -> Value {
    let series = scrape.select(&format!(r#"poolscope_db_connections{{target="{name}"}}"#));
    let counted = series.iter().filter(|sample| sample.value > 0.0);
    counted.map(|sample| (sample.labels["state"].clone(), json!(sample.value as u64))).collect()
}

#[track_caller]
fn expect_mix(daemon: &Daemon, mix: &Value) -> (Value, Scrape) {
    let counts = mix.as_object().unwrap();
    let total: u64 = counts.values().map(|count| count.as_u64().unwrap()).sum();
    let data = health_when(daemon, "db", |data| {
        let connections = &data["connections"];
        connections["total"] == total && counts.iter().all(|(state, count)| connections[state] == *count)
    });
    assert_eq!(data.get("notes"), None);
    (data, daemon.scrape_when("the mix", |scrape| states(scrape, "db") == *mix))
}

#[test]
fn postgres_reads_as_its_clients_are() {
    let postgres = Postgres::builder().setting("max_connections", 40).start();
    // The second target's connections are ours too.
    let daemon = Daemon::start(config([database("db", &postgres.dsn()), target("twin", &postgres.dsn())]));
    let (quiet, scrape) = expect_mix(&daemon, &json!({}));
    assert_eq!(quiet["connections"]["longest_active_query_seconds"], Value::Null);
    assert_eq!(scrape.value(r#"poolscope_db_longest_active_query_seconds{target="db"}"#), 0.0);

    let aborted = postgres.session("aborted");
    aborted.query("BEGIN");
    aborted.try_query("SELECT 1/0").unwrap_err();
    let began = std::time::Instant::now();
    std::thread::sleep(std::time::Duration::from_millis(300));
    // A client may call itself anything.
    let _idle = ["poolscope", "idle", "idle", "idle"].map(|name| postgres.session(name));
    let open = ["open"; 3].map(|name| postgres.session(name));
    open[0].query("BEGIN; SELECT pg_advisory_xact_lock(1)");
    open[1].query("BEGIN");
    open[2].query("BEGIN");
    let mut active = ["sleeper", "blocked"].map(|name| postgres.session(name));
    active[0].send("SELECT pg_sleep(600)");
    active[1].send("SELECT pg_advisory_xact_lock(1)");

    let mix = json!({"active": 2, "idle": 4, "idle_in_transaction": 3, "idle_in_transaction_aborted": 1});
    let aborted_for = began.elapsed().as_secs_f64();
    let (data, _) = expect_mix(&daemon, &mix);
    let longest = data["connections"]["longest_idle_in_transaction_seconds"].as_f64().unwrap();
    assert!(longest >= aborted_for, "the aborted transaction is the oldest: {data}");
    assert!(data["connections"]["longest_active_query_seconds"].as_f64().unwrap() < longest);
    assert_eq!(data["connections"]["max_connections"], 40);
    assert!(data["buffer_cache"]["blocks_hit"].as_u64().unwrap() > 0);

    let scrape = daemon.wait_for(r#"poolscope_db_blocked_connections{target="db"}"#, 1.0);
    assert_eq!(
        scrape.value(r#"poolscope_db_user_connections{target="db",database="shop",user="app"}"#),
        10.0
    );
    assert_eq!(scrape.value(r#"poolscope_db_reserved_connections{target="db"}"#), 3.0);
    let version = &scrape.select(r#"poolscope_target_info{target="db"}"#)[0].labels["version"];
    assert_eq!(Some(&**version), postgres.sql("SHOW server_version")[0][0].split(' ').next());
}

#[test]
fn postgres_workers_and_replicas_are_no_clients() {
    let postgres = Postgres::start();
    let receiver = Dir::create();
    let mut command = unprivileged(postgres_program("pg_receivewal"));
    command
        .args(["-h", "127.0.0.1", "-U", "postgres", "-p", &postgres.port.to_string(), "-D"])
        .arg(&*receiver);
    let _replica = Process::spawn(command, &postgres.dir.join("replica.log"));
    let mut leader = postgres.session("leader");
    // PostgreSQL 16 renamed the setting.
    leader.query(
        "SELECT set_config(name, 'on', false) FROM pg_settings WHERE name ~ 'force_parallel|debug_parallel'",
    );
    leader.send("SELECT pg_sleep(600)");
    // PostgreSQL 10 calls a parallel worker a background worker.
    let helpers = "SELECT 1 FROM pg_stat_activity \
        WHERE backend_type = 'walsender' OR (backend_type LIKE '% worker' AND datname IS NOT NULL)";
    eventually("a worker and a replica", || postgres.sql(helpers).len() == 2);

    expect_mix(&Daemon::start(config([database("db", &postgres.dsn())])), &json!({"active": 1}));
}

#[test]
fn mysql_reads_as_its_clients_are() {
    // The scheduler is a thread of the process list. A far time zone must change no age.
    let builder = MySql::builder().setting("event_scheduler", "ON").setting("default-time-zone", "+09:00");
    let mysql = builder.setting("max_connections", 40).start();
    mysql.sql("CREATE TABLE stock (id int PRIMARY KEY, n int); INSERT INTO stock VALUES (1, 0), (2, 0)");
    let daemon = Daemon::start(config([database("db", &mysql.dsn()), target("twin", &mysql.dsn())]));
    expect_mix(&daemon, &json!({}));

    let _idle = [(); 4].map(|()| mysql.session());
    let open = [(); 3].map(|()| mysql.session());
    open[0].query("BEGIN; UPDATE stock SET n = 1 WHERE id = 1");
    open[1].query("BEGIN; UPDATE stock SET n = 1 WHERE id = 2");
    open[2].query("BEGIN; SELECT * FROM stock");
    let mut active = [(); 2].map(|()| mysql.session());
    active[0].send("SELECT SLEEP(600)");
    active[1].send("SET innodb_lock_wait_timeout = 600; UPDATE stock SET n = 2 WHERE id = 1");

    let (data, _) = expect_mix(&daemon, &json!({"active": 2, "idle": 4, "idle_in_transaction": 3}));
    assert_eq!(data["connections"].get("idle_in_transaction_aborted"), None);
    assert_eq!(data["connections"]["max_connections"], 40);
    assert!(data["buffer_cache"]["blocks_hit"].as_u64().unwrap() > 0);
    health_when(&daemon, "db", |data| {
        let longest = ["longest_idle_in_transaction_seconds", "longest_active_query_seconds"];
        longest.iter().all(|key| (1.0..600.0).contains(&data["connections"][key].as_f64().unwrap()))
    });

    let scrape = daemon.wait_for(r#"poolscope_db_blocked_connections{target="db"}"#, 1.0);
    assert_eq!(scrape.value(r#"poolscope_db_user_connections{target="db",database="shop",user="app"}"#), 9.0);
    let version = &scrape.select(r#"poolscope_target_info{target="db"}"#)[0].labels["version"];
    assert_eq!(Some(&**version), mysql.sql("SELECT VERSION()")[0][0].split('-').next());
}

/// InnoDB serves its old list of transactions for as long as reads come less than 100 ms apart.
#[test]
fn reads_in_quick_succession_still_see_each_mysql_transaction() {
    let mysql = MySql::start();
    mysql.sql("CREATE TABLE stock (id int PRIMARY KEY)");
    let mut config = config([database("db", &mysql.dsn())]);
    config["defaults"]["interval"] = json!("1h");
    let daemon = Daemon::start(config);
    let session = mysql.session();
    for (sql, open) in [("BEGIN; SELECT * FROM stock", 1), ("COMMIT", 0)].repeat(4) {
        session.query(sql);
        let data = health_when(&daemon, "db", |_| true);
        assert_eq!(data["connections"]["idle_in_transaction"], open, "after {sql}");
    }
}

#[test]
fn login_checks_are_never_counted() {
    let (postgres, mysql) = (Postgres::start(), MySql::start());
    let mut config = config([target("pg", &postgres.dsn()), target("my", &mysql.dsn())]);
    config["defaults"]["interval"] = json!("100ms");
    let daemon = Daemon::start(config);
    daemon.scrape_when("several login checks", |scrape| {
        assert_eq!(scrape.sum("poolscope_db_connections"), 0.0, "{scrape}");
        scrape.select("poolscope_polls_total").iter().all(|polls| polls.value > 30.0)
    });
    assert_eq!(daemon.scrape().sum("poolscope_up"), 2.0);
}

#[test]
fn a_hung_postgres_statement_is_ended_by_the_server_and_costs_no_connection() {
    let postgres = Postgres::start();
    let mut config = config([target("db", &postgres.dsn())]);
    config["defaults"]["timeout"] = json!("2s");
    let daemon = Daemon::start(config);
    daemon.wait_for("poolscope_up", 1.0);
    let oldest = "SELECT pid FROM pg_stat_activity WHERE usename = 'monitor' ORDER BY backend_start LIMIT 1";
    let kept = postgres.sql(oldest);

    let locker = postgres.admin();
    if locker.try_query("BEGIN; LOCK pg_catalog.pg_stat_database").is_err() {
        // PostgreSQL 10 can't lock a view. Its table holds up logins too.
        locker.query("ROLLBACK; BEGIN; LOCK pg_catalog.pg_database");
    }
    assert_eq!(outcome(&daemon.wait_for("poolscope_up", 0.0), "db"), "timeout");
    eventually("the server's timeout", || postgres.log().contains("due to statement timeout"));
    locker.query("COMMIT");
    daemon.wait_for("poolscope_up", 1.0);
    assert_eq!(postgres.sql(oldest), kept);
}
