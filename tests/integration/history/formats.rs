//! Stores of released formats, which every later release must open whole. Their files never change.

use super::*;

fn tables(folder: &Path) -> Vec<String> {
    let db = open(folder);
    let mut select = db.prepare("SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name").unwrap();
    select.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn format_1() {
    let folder = Dir::create();
    folder.write("history.db", std::fs::read(repo_path("tests/integration/history/format-1.db")).unwrap());
    let as_first_read: Value =
        serde_json::from_slice(&std::fs::read(repo_path("tests/integration/history/format-1.json")).unwrap())
            .unwrap();
    assert_has(&on_disk(&folder, &[])["incidents"], as_first_read.clone());

    let daemon = idle(&folder).args(&["--storage.retention.time=100years"]).start();
    for incident in as_first_read.as_array().unwrap() {
        let (name, id) = (incident["connection"].as_str().unwrap(), &incident["id"]);
        let one = daemon.call("incidents", json!({"connection": name, "id": id}))["incidents"][0].take();
        assert_has(&one, json!({"cause": incident["cause"], "ended_at": incident["ended_at"]}));
        assert!(column(&one["timeline"], "waiting").contains(&&incident["peak_waiting"]), "{one:#}");
        let report =
            |more: &[&str]| storing(&folder).run(&[&["report", name, &id.to_string()], more].concat()).stdout;
        assert_mentions(report(&[]), &["AS a_marker"]);
        assert_mentions(report(&["--evidence"]), &[incident["blamed"].as_str().unwrap()]);
    }
    assert_mentions(
        storing(&folder).run(&["sizing", "--json", "--since=2026-01-01T00:00:00Z"]).stdout,
        &["\"pool_size\": 1"],
    );
    assert_eq!(daemon.scrape().value("poolscope_storage_errors_total"), 0.0);
    stop(daemon);

    let new = Dir::create();
    stop(idle(&new).start());
    assert_eq!(tables(&folder), tables(&new), "a change to the tables needs a new format and a migration");
}
