//! Logging in with the token: directly, over TLS, and through a proxy with a path prefix.

use crate::browser::Browser;
use crate::support::*;

fn guarded(pool: &Saturated) -> DaemonBuilder {
    let targets = json!([{"name": "eu/hidden", "dsn": pool.pgbouncer.dsn()}]);
    Daemon::builder()
        .file("token", "sesame")
        .config(json!({"mcp": {"token_file": "token"}, "targets": targets}))
}

/// Logs in at `base`, and goes by the links to every page. No link may lead out of `base`.
fn visit_every_page(base: &str) {
    let mut browser = Browser::start();
    // The test's own authority signed the certificate.
    browser.call("Security.setIgnoreCertificateErrors", json!({"ignore": true}));
    browser.open(&base.replace("://", "://any:sesame@"));
    browser.wait_for_text("#findings", "idle_in_transaction");
    browser.wait_for_refresh();
    let outside = format!(
        "[...document.links].map(it => it.origin + it.pathname).filter(it => !it.startsWith({}))",
        json!(base)
    );
    for (link, title) in [
        (".finding header a", "shop/app"),
        ("nav a[href$=runbook]", "Runbook"),
        ("nav a[href$=incidents]", "Incidents"),
    ] {
        assert_eq!(browser.eval(&outside), json!([]));
        browser.follow(&format!("document.querySelector('{link}').click()"));
        browser.wait_for_text("h1", title);
    }
    browser.open(&format!(
        "{base}incidents?connection=eu%2Fhidden&database=shop&user=app&at={:.0}",
        unix_time()
    ));
    assert!(browser.url().starts_with(&format!("{base}incidents/eu%2Fhidden/")));
    browser.wait_for_refresh();
}

#[test]
fn a_wrong_token_is_told_from_none_and_a_replaced_one_from_an_outage() {
    let pool = Saturated::start(1, 1);
    let daemon = guarded(&pool).start();
    for path in ["/", "/incidents", "/incidents/eu%2Fhidden/1", "/incidents/eu%2Fhidden/1.md"] {
        let none = daemon.get(path);
        let wrong = daemon.request("GET", path).basic_auth("any", "barley").send();
        for (reply, title) in [(none, "<h1>Log in"), (wrong, "<h1>Wrong token")] {
            assert_eq!((reply.status, reply.header("WWW-Authenticate").is_some()), (401, true), "{path}");
            assert!(reply.text().contains(title) && !reply.text().contains("shop"), "{path}");
        }
    }
    assert_eq!(daemon.get("/runbook").status, 200);

    let mut browser = Browser::start();
    browser.open(&format!("http://any:sesame@{}/", daemon.address));
    browser.wait_for_refresh();
    daemon.dir.write("token", "barley");
    browser.wait_for_text("#stale", "token or password no longer works");
    assert_eq!(browser.texts("#state"), ["Old"]);
}

#[test]
fn over_tls() {
    let (pool, identity) = (Saturated::start(1, 1), Ca::new("test").server());
    let web = json!({"tls_server_config": {"cert_file": identity.cert_path, "key_file": identity.key_path}});
    let daemon = guarded(&pool).file("web.yml", web.to_string()).args(&["--web.config.file=web.yml"]).spawn();
    visit_every_page(&format!("https://{}/", daemon.address));
}

#[test]
fn through_a_proxy_with_a_path_prefix() {
    let (pool, port, dir) = (Saturated::start(1, 1), Port::reserve(), Dir::create());
    let daemon = guarded(&pool).start();
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|name| format!("{name}_temp_path {name};"));
    let config = format!(
        "daemon off; master_process off; pid pid; events {{}}
         http {{ access_log off; {} server {{ listen 127.0.0.1:{port}; location /ops/poolscope/ {{
             proxy_pass http://{}/;
             proxy_set_header Host $http_host;
             proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
         }} }} }}",
        temporary.concat(),
        daemon.address
    );
    let mut nginx = command(program("nginx"));
    nginx.args(["-e", "stderr", "-p"]).arg(&*dir).arg("-c").arg(dir.write("nginx.conf", config));
    let mut nginx = Process::spawn(nginx, &dir.join("log"));
    eventually("nginx to listen", || {
        nginx.assert_running();
        connect(([127, 0, 0, 1], port.number).into()).is_ok()
    });
    visit_every_page(&format!("http://127.0.0.1:{port}/ops/poolscope/"));
}
