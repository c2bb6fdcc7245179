//! A disk that is full or hangs. `faulty_disk.c` stands in for it, since mounting one takes privileges.

use super::*;

const ERRORS: &str = "poolscope_storage_errors_total";

fn on_faulty_disk(daemon: DaemonBuilder) -> DaemonBuilder {
    let library = daemon.path("faulty_disk.so");
    let source = repo_path("tests/integration/history/faulty_disk.c");
    succeed(command("cc").args(["-shared", "-fPIC", "-o"]).arg(&library).arg(source));
    daemon.env("LD_PRELOAD", library.to_str().unwrap())
}

/// A whole incident passes during the fault, and reaches the disk after it.
fn rides_out(fault: &str, from_the_start: bool, words: &str) {
    let (mut pool, folder) = (Saturated::start(1, 0), Dir::create());
    let daemon = on_faulty_disk(watching(&pool.pgbouncer, &folder));
    let daemon = if from_the_start { daemon.file(fault, "") } else { daemon }.start();
    let flag = daemon.dir.write(fault, "");
    let polls =
        daemon.scrape_when("an error", |scrape| scrape.value(ERRORS) > 0.0).sum("poolscope_polls_total");

    pool.waiters.push(pool.pgbouncer.queue("shop", "waiter"));
    let id = open_incident(&daemon)["id"].take();
    assert_eq!(daemon.call("diagnose", json!({}))["findings"][0]["cause"], "idle_in_transaction");
    pool.release();
    daemon.wait_for_log(&["incident ended"]);
    let answer = daemon.call("incidents", json!({"connection": "pooler", "id": id}));
    assert!(answer["incidents"][0]["ended_at"].is_string(), "{answer:#}");
    assert_mentions(&answer["storage_error"], &[words]);
    assert!(daemon.scrape().sum("poolscope_polls_total") > polls);

    std::fs::remove_file(flag).unwrap();
    eventually("the error to go", || {
        daemon.try_call("incidents", json!({})).is_ok_and(|answer| answer["storage_error"].is_null())
    });
    let saved = when("it to be on disk", || on_disk(&folder, &[]), |it| it["ended_at"].is_string());
    assert_has(&saved, json!({"id": id, "end_unseen": false, "blamed": "holder"}));
    daemon.scrape_when("the size", |scrape| scrape.value("poolscope_storage_bytes") > 50_000.0);
}

#[test]
fn a_full_disk_stops_nothing_and_writing_resumes() {
    rides_out("full", false, "disk is full");
}

#[test]
fn a_disk_that_is_full_at_start_is_no_refusal() {
    rides_out("full", true, "disk is full");
}

#[test]
fn a_hanging_disk_stops_nothing_and_writing_resumes() {
    rides_out("hanging", false, "has not answered");
}

#[test]
fn a_hanging_disk_does_not_hold_up_a_stop() {
    let folder = Dir::create();
    let daemon = on_faulty_disk(idle(&folder)).start();
    daemon.dir.write("hanging", "");
    stop(daemon);
}
