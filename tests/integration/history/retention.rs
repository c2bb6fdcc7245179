//! What goes when it is too old or space is short, and what is said about it.

use super::*;

const COPIES: i64 = 1000;

#[test]
fn the_gravest_stay_within_the_size_limit_and_the_rest_are_counted() {
    let folder = recorded();
    copy_incidents(&folder, COPIES, 1, 60);
    assert!(folder_bytes(&folder) > 1 << 20);
    let daemon = idle(&folder).args(&["--storage.retention.size=1MiB"]).start();
    let ask = || daemon.call("incidents", json!({"connection": "copy0", "limit": 1000, "detail": "summary"}));
    daemon.scrape_when("the store to shrink", |scrape| {
        scrape.get("poolscope_storage_bytes").is_some_and(|bytes| bytes <= 1_048_576.0)
    });
    assert!(folder_bytes(&folder) <= 1 << 20);

    let answer = ask();
    let waited =
        Vec::from_iter(column(&answer["incidents"], "waited_s").iter().map(|it| it.as_f64().unwrap() as i64));
    let kept = waited.len() as i64;
    assert!(kept > 20, "{kept}");
    assert_eq!(waited.iter().min(), Some(&(COPIES - kept + 1)), "each copy waited for another time");
    assert_eq!(answer["incidents_dropped"], COPIES - kept);
    let long_ago = daemon.call("incidents", json!({"connection": "copy0", "until": "2d"}));
    assert_has(&long_ago, json!({"incidents": [], "incidents_dropped": 0}));
    let gone = daemon.call_error("incidents", json!({"connection": "copy0", "id": 1}));
    assert_mentions(gone, &["gave way to graver ones", "--storage.retention.size"]);
}

#[test]
fn old_incidents_expire_however_grave() {
    let folder = recorded();
    copy_incidents(&folder, 10, 1, 86_400);
    let daemon = idle(&folder).args(&["--storage.retention.time=84h"]).start();
    let answer = eventually("seven to expire", || {
        let answer = daemon.call("incidents", json!({"connection": "copy0"}));
        if answer["incidents_dropped"] == 7 { Ok(answer) } else { Err(answer) }
    });
    assert_eq!(column(&answer["incidents"], "id"), [10, 9, 8]);
    assert_eq!(daemon.call("incidents", json!({"since": "108h"}))["incidents_dropped"], 1);
    let why = |id: u64| daemon.call_error("incidents", json!({"connection": "copy0", "id": id}));
    assert_mentions(why(7), &["has expired", "--storage.retention.time"]);
    assert_mentions(why(11), &["there is no incident 11"]);
}
