//! A real program's stall is traced to its code.

use std::process::Stdio;

use super::*;

#[test]
fn a_sqlalchemy_program_is_traced_to_its_route() {
    let postgres = postgres();
    let daemon = watch(json!([database(&postgres.dsn())]));
    let mut shop = command(repo_path(".tools/sqlalchemy/bin/python"))
        .arg(repo_path("tests/clients/shop.py"))
        .arg(format!("postgresql+psycopg2://app@127.0.0.1:{}/shop", postgres.port))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("the Python that `scripts/install test` sets up");
    wait_for_finding(&daemon, |finding| finding["waiting_clients"] == 3);
    drop(shop.stdin.take());
    assert_mentions(String::from_utf8_lossy(&shop.wait_with_output().unwrap().stdout), &["paid", "shipped"]);

    let incident = ended(&daemon, 1);
    let finding = &incident["findings"][0];
    let tags = json!({"route": "/checkout/<int:order>", "controller": "checkout"});
    assert_has(finding, json!({"cause": "lock_wait", "root_blockers": [{"tags": tags, "blocks": 3}]}));
    assert_mentions(&finding["root_blockers"][0]["statement"], &["UPDATE orders SET note"]);
    assert_mentions(&finding["time_spent"]["by_statement"], &["/ship/<int:order>", "FOR UPDATE"]);
    assert!(!incident.to_string().contains("4111-1111"), "{incident:#}");
}
