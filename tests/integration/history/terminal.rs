//! `poolscope incidents` and `poolscope report`.

use super::*;

#[test]
fn the_table_and_the_report_give_the_facts_and_names_stay_text() {
    const NAME: &str = "<b>[x](y)|@all";
    const DATABASE: &str = "a`\u{1b}[2Jb";
    let (postgres, folder) = (Postgres::start(), Dir::create());
    let line = format!("* = host=127.0.0.1 port={} dbname=shop", postgres.port);
    let pgbouncer = PgBouncer::builder().setting("default_pool_size", 1).database_line(line).start();
    let daemon = watching(&pgbouncer, &folder).start();
    let holder = pgbouncer.hold(DATABASE, NAME);
    let pid = holder.pid();
    let _waiter = pgbouncer.queue(DATABASE, "web");
    when("it to be on disk", || on_disk(&folder, &[]), diagnosed_and_open);
    let run = |arguments: &[&str]| storing(&folder).run(arguments);
    assert_mentions(run(&["incidents"]).stdout, &[", open"]);
    assert_mentions(run(&["report", "pooler", "1"]).stdout, &["so far"]);
    let url = format!("<http://localhost:{}/incidents/pooler/1>", daemon.address.port());
    stop(daemon);

    let culprit = format!("pid {pid} ({NAME} at 127.0.0.1)");
    let table = run(&["incidents", "pooler", "--since", "1h", "--cause", "idle_in_transaction"]).stdout;
    let words = ["STARTED (UTC)", r"a`\u{1b}[2Jb/app", "or more", &culprit, "note: not watched since"];
    assert_mentions(&table, &words);
    let report = run(&["report", "pooler", "1"]).stdout;
    let facts = [
        "# Incident 1 on `pooler`: `idle_in_transaction`",
        "its end was not seen",
        r"database `` a`\u{1b}[2Jb ``, user `app`",
        "up to 1 client at once",
        &format!("**Culprit:** `{culprit}`"),
        "| 1 | `web` | `127.0.0.1` |",
        r"| `<b>[x](y)\|@all` |",
        "## What would prevent it",
        &url,
    ];
    assert_mentions(&report, &facts);
    let paired = report.replace("a`\\u", "");
    let outside_code = String::from_iter(paired.lines().flat_map(|line| line.split('`').step_by(2)));
    assert!(!outside_code.contains("<b>") && !outside_code.contains("@all"), "{report}");
    for output in [table, report, run(&["incidents", "--json"]).stdout] {
        assert!(output.chars().all(|c| c == '\n' || !c.is_control()), "{output:?}");
    }

    assert!(run(&["incidents", "--cause", "paused"]).stdout.starts_with("no incidents\n"));
    for (arguments, code, words) in [
        (&["report", "pooler", "2"][..], 1, "there is no incident 2"),
        (&["incidents", "poler"], 2, "the connections are: pooler"),
        (&["incidents", "--since", "last night"], 2, "RFC 3339"),
    ] {
        let finished = run(arguments);
        assert_eq!((finished.code, &*finished.stdout), (Some(code), ""));
        assert_mentions(finished.stderr, &[words]);
    }
    assert_mentions(Daemon::builder().run(&["incidents"]).stderr, &["give --storage.path"]);
    let missing = folder.join("missing");
    assert_mentions(storing(&missing).run(&["incidents"]).stderr, &["there is none in"]);
    assert!(!missing.exists());
}
