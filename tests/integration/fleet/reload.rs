//! Reloads: on SIGHUP, on a change to the file, and on a ConfigMap's swap.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

const RELOADED: &str = "poolscope_config_last_reload_successful";
const LOADED_AT: &str = "poolscope_config_last_reload_success_timestamp_seconds";

/// Each target's connections carry its name.
fn config(pgbouncer: &PgBouncer, names: &[&str]) -> Value {
    let target = |name| json!({"name": name, "dsn": format!("{}?application_name={name}", pgbouncer.dsn())});
    json!({"defaults": {"interval": "100ms", "timeout": "30s"}, "targets": Vec::from_iter(names.iter().map(target))})
}

/// The client ports of a target's connections.
fn ports(pgbouncer: &PgBouncer, name: &str) -> Vec<String> {
    let clients = pgbouncer.console("SHOW CLIENTS").into_iter();
    clients.filter(|client| client["application_name"] == name).map(|client| client["port"].clone()).collect()
}

#[test]
fn a_changed_file_adds_changes_and_removes_targets_and_leaves_the_rest_alone() {
    let pgbouncer = PgBouncer::builder().start();
    let daemon = Daemon::start(config(&pgbouncer, &["changed", "kept", "removed"]));
    let polls = r#"poolscope_polls_total{target="kept"}"#;
    let before = expect_growth(&daemon, polls, 20.0);
    let kept = eventually("no login check", || Some(ports(&pgbouncer, "kept")).filter(|all| all.len() == 1));

    let mut next = config(&pgbouncer, &["added", "kept", "changed"]);
    next["targets"][2]["labels"] = json!({"site": "fra"});
    daemon.dir.write("poolscope.yaml", next.to_string());
    let after = daemon.scrape_when("the new config", |scrape| {
        assert!(scrape.value(polls) >= before.value(polls), "the counter was reset");
        scrape.label_values("poolscope_up", "target") == ["added", "changed", "kept"]
    });
    assert_eq!(after.value(r#"poolscope_up{target="changed",site="fra"}"#), 1.0);
    assert!(after.select(r#"{target="removed"}"#).is_empty());
    assert!(after.value(LOADED_AT) > before.value(LOADED_AT));
    assert_eq!(daemon.get("/metrics?target=removed").status, 404);
    eventually("the removed target's connection to close", || ports(&pgbouncer, "removed").is_empty());
    assert!(ports(&pgbouncer, "kept").contains(&kept[0]));
}

#[test]
fn sighup_reloads_an_untouched_file_and_ends_nothing() {
    let pgbouncer = PgBouncer::builder().start();
    for builder in [
        Daemon::builder().config(config(&pgbouncer, &["a"])),
        Daemon::builder().args(&["--target", &pgbouncer.dsn()]),
    ] {
        let daemon = builder.start();
        let before = daemon.scrape().value(LOADED_AT);
        daemon.signal(Signal::HUP);
        daemon.wait_for_log(&["config reloaded"]);
        let after = daemon.scrape_when("a later load", |scrape| scrape.value(LOADED_AT) > before);
        assert_eq!([after.value("poolscope_up"), after.value(RELOADED)], [1.0, 1.0]);
    }
}

/// The soak measures the memory. Here, a further heap shows by the 64 MiB of address space that glibc reserves.
#[test]
fn threads_share_one_heap() {
    let pgbouncer = PgBouncer::builder().start();
    let daemon = Daemon::builder().config(config(&pgbouncer, &["a"])).start();
    daemon.signal(Signal::HUP);
    daemon.wait_for_log(&["config reloaded"]);
    daemon.call("incidents", json!({}));
    assert!(daemon.address_space_mib() < 200, "{} MiB", daemon.address_space_mib());
}

#[test]
fn a_bad_file_keeps_the_old_config_and_shows_until_it_is_mended() {
    let pgbouncer = PgBouncer::builder().start();
    let daemon = Daemon::start(config(&pgbouncer, &["a"]));
    let (path, loaded_at) = (daemon.dir.join("poolscope.yaml"), daemon.scrape().value(LOADED_AT));
    let too_large = "#".repeat((16 << 20) + 1);
    for (text, cause) in [
        (Some("targets:\n- name: b\n  dsn: pgbouncer://u:hunter2@h:port"), "line 3"),
        (Some(""), "has no targets"),
        (Some(too_large.as_str()), "16 MiB"),
        (Some("mcp: {token_file: gone}\ntargets: {name: b, dsn: 'sqlite:///b'}"), "token_file"),
        (None, "No such file"),
    ] {
        text.map_or_else(|| fs::remove_file(&path), |text| fs::write(&path, text)).unwrap();
        daemon.wait_for_log(&["reload refused", cause]);
        let listed = eventually("the error to be listed", || {
            let listed = daemon.call("listConnections", json!({}));
            listed["reload_error"].as_str().is_some_and(|error| error.contains(cause)).then_some(listed)
        });
        assert_has(&listed, json!({"connections": [{"name": "a", "up": true}]}));
        assert_eq!(daemon.wait_for(RELOADED, 0.0).value(LOADED_AT), loaded_at);
    }
    expect_growth(&daemon, "poolscope_polls_total", 2.0);
    assert!(!daemon.log().contains("hunter2"));

    fs::write(&path, config(&pgbouncer, &["b"]).to_string()).unwrap();
    assert_eq!(expect_targets(&daemon, &["b"]).value(RELOADED), 1.0);
    assert_eq!(daemon.call("listConnections", json!({})).get("reload_error"), None);
}

/// The kubelet writes a new folder, moves the link `..data` over to it, and removes the old one.
#[test]
fn a_configmap_swap_reloads() {
    let pgbouncer = PgBouncer::builder().start();
    let volume = Dir::create();
    let publish = |name: &str| {
        let folder = format!("..{name}");
        let target = json!({"name": name, "dsn": pgbouncer.dsn_as("stats", ""), "password_file": "password"});
        fs::create_dir(volume.join(&folder)).unwrap();
        volume.write(&format!("{folder}/password"), PASSWORD);
        let file = volume.write(&format!("{folder}/c.yaml"), json!({"targets": [target]}).to_string());
        // Neither its size nor its time of change need differ.
        fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        let old = fs::canonicalize(volume.join("..data"));
        symlink(&folder, volume.join("..data_tmp")).unwrap();
        fs::rename(volume.join("..data_tmp"), volume.join("..data")).unwrap();
        old.map(|old| fs::remove_dir_all(old).unwrap()).ok();
    };
    publish("v1");
    for name in ["c.yaml", "password"] {
        symlink(format!("..data/{name}"), volume.join(name)).unwrap();
    }
    let daemon = Daemon::builder().args(&["--config", volume.join("c.yaml").to_str().unwrap()]).start();
    for name in ["v2", "v3"] {
        publish(name);
        expect_targets(&daemon, &[name]);
        daemon.wait_for("poolscope_up", 1.0);
    }
}

#[test]
fn a_reload_can_add_a_token() {
    let mut config = json!({"targets": [{"name": "a", "dsn": "sqlite:///a.db"}]});
    let daemon = Daemon::start(&config);
    let list = || daemon.mcp_request("tools/list", json!({}));
    assert_eq!(list().send().status, 200);
    config["mcp"] = json!({"token": "t0ken"});
    daemon.dir.write("poolscope.yaml", config.to_string());
    eventually("the token to be demanded", || list().send().status == 401);
    assert_eq!(list().header("Authorization", "Bearer t0ken").send().status, 200);
}
