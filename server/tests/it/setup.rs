//! The set-up scripts with which people start Couchbase in CI, replayed.

use std::io::{BufReader, Write};
use std::net::{Ipv4Addr, SocketAddr};

use serde_json::{Value, json};

use crate::kv::wire::{self, LOGIN_FAILED, OK, Wire, plain_login};
use crate::support::{Client, Reply, Server};

const EXTERNAL: &str = "/node/controller/setupAlternateAddresses/external";
const NAME: &str = "ci";
const PASSWORD: &str = "from the script";
const LOGIN: &str = "username=ci&password=from+the+script";

/// A method, a path, a form, and whether the script sends its credentials.
type Call = (&'static str, &'static str, &'static str, bool);

/// As `curl` lines in a Compose file have it.
const COMPOSE: &[Call] = &[
    ("GET", "/ui/index.html", "", false),
    (
        "POST",
        "/nodes/self/controller/settings",
        "path=%2Fopt%2Fdata",
        false,
    ),
    (
        "POST",
        "/pools/default",
        "memoryQuota=512&indexMemoryQuota=256&clusterName=cellar",
        false,
    ),
    (
        "POST",
        "/node/controller/setupServices",
        "services=kv%2Cn1ql%2Cindex",
        false,
    ),
    (
        "POST",
        "/settings/web",
        "port=8091&username=ci&password=from+the+script",
        false,
    ),
    (
        "POST",
        "/settings/indexes",
        "storageMode=memory_optimized",
        true,
    ),
    ("POST", "/settings/stats", "sendStats=false", true),
    (
        "POST",
        "/pools/default/buckets",
        "name=b&bucketType=couchbase&ramQuota=128",
        true,
    ),
];
/// As `couchbase-cli node-init` and `cluster-init` have it.
const CLUSTER_INIT: &[Call] = &[
    ("GET", "/pools", "", true),
    ("POST", "/nodeInit", "hostname=couchbase&afamily=ipv4", true),
    (
        "POST",
        "/clusterInit",
        "services=kv&username=ci&password=from+the+script&port=SAME&clusterName=cellar\
         &memoryQuota=512&indexerStorageMode=forestdb&sendStats=true",
        true,
    ),
    (
        "POST",
        "/pools/default/buckets",
        "name=b&ramQuotaMB=100",
        true,
    ),
];
/// As the Couchbase modules of Testcontainers for Java and Node.js have it.
const TESTCONTAINERS: &[Call] = &[
    ("GET", "/pools", "", false),
    ("GET", "/pools", "", true),
    (
        "POST",
        "/node/controller/rename",
        "hostname=couchbase",
        false,
    ),
    (
        "POST",
        "/node/controller/setupServices",
        "services=kv%2Cindex",
        false,
    ),
    ("POST", "/pools/default", "memoryQuota=256", false),
    ("POST", "/pools/default", "indexMemoryQuota=256", false),
    (
        "POST",
        "/settings/web",
        "username=ci&password=from+the+script&port=8091",
        false,
    ),
    (
        "PUT",
        EXTERNAL,
        "hostname=localhost&mgmt=32001&mgmtSSL=32002&kv=32003&capi=32004&n1ql=32005",
        true,
    ),
    ("POST", "/settings/indexes", "storageMode=forestdb", true),
    ("GET", "/pools/default", "", true),
    (
        "POST",
        "/pools/default/buckets",
        "name=b&ramQuotaMB=100&flushEnabled=0&replicaNumber=0",
        true,
    ),
    ("GET", "/pools/default/b/b", "", true),
];
const SCRIPTS: [&[Call]; 3] = [COMPOSE, CLUSTER_INIT, TESTCONTAINERS];

fn stranger(server: &Server) -> Client {
    Client::new(server.http_address())
}

fn replay(server: &Server, script: &[Call]) -> Vec<Reply> {
    let callers = [stranger(server), server.as_user(NAME, PASSWORD)];
    let call = |&(method, path, form, logs_in): &Call| {
        callers[usize::from(logs_in)].request(method, path, &[], form)
    };
    script.iter().map(call).collect()
}

#[track_caller]
fn goes_through(server: &Server, script: &[Call]) {
    for (reply, call) in replay(server, script).into_iter().zip(script) {
        assert!(
            matches!(reply.status, 200 | 202),
            "{call:?}: {}",
            reply.text()
        );
    }
}

fn logs_in(server: &Server, name: &str, password: &str) -> bool {
    let status = Wire::connect(server)
        .ask(&plain_login(name, password))
        .status;
    assert!(matches!(status, OK | LOGIN_FAILED));
    status == OK
}

fn post(client: &Client, path: &str, form: &str) -> Reply {
    client.request("POST", path, &[], form)
}

#[test]
fn each_script_names_an_administrator_who_outlasts_a_crash() {
    for flags in [&[][..], &["--await-setup"]] {
        for script in SCRIPTS {
            let server = Server::start_with(flags);
            goes_through(&server, script);
            Wire::open_as(&server, &[], NAME, PASSWORD).expect(OK, &wire::set("k", "1"));

            let server = server.kill_and_restart();
            Wire::open_as(&server, &[], NAME, PASSWORD).get("k");
            assert!(!logs_in(&server, NAME, "guess"));
            let is_open = flags.is_empty();
            assert_eq!(logs_in(&server, "Administrator", "password"), is_open);
            assert_eq!(logs_in(&server, "b", ""), is_open);
            stranger(&server)
                .get("/b/docs/k")
                .expect(if is_open { 200 } else { 401 });
            let users = std::fs::read_to_string(server.data_dir().join("users.json")).unwrap();
            assert!(!users.contains(PASSWORD));
        }
    }
}

#[track_caller]
fn check_no_takeover(server: &Server) {
    let owner = server.as_user("root", "secret");
    let user = json!({"password": PASSWORD, "buckets": {"*": "write"}});
    let before = owner.get("/pools/default").expect(200).json();
    for refusal in [401, 403] {
        for script in SCRIPTS {
            for (reply, &(method, path, _, logs_in)) in replay(server, script).iter().zip(script) {
                let expected = if logs_in { refusal } else { 401 };
                assert!(
                    method == "GET" || reply.status == expected,
                    "{path}: {}",
                    reply.text()
                );
            }
        }
        // The second time round, the script's name is that of an ordinary user.
        owner.put("/_users/ci", &user).expect(200);
    }
    owner.delete("/_users/ci").expect(200);

    for path in ["/clusterInit", "/settings/web"] {
        for form in [LOGIN, "username=root&password=new&clusterName=mine"] {
            assert!(
                post(&owner, path, form)
                    .expect(400)
                    .reason()
                    .contains("never replaces")
            );
        }
        post(&owner, path, "username=root&password=secret&port=SAME").expect(200);
    }
    assert_eq!(owner.get("/pools/default").json(), before);
    assert!(logs_in(server, "root", "secret"));
    assert!(!logs_in(server, "root", "new") && !logs_in(server, NAME, PASSWORD));
}

#[test]
fn no_script_takes_over_a_server_that_has_a_password() {
    let flags = ["--user", "root", "--password", "secret", "--await-setup"];
    check_no_takeover(&Server::start_with(&flags[..4]));
    check_no_takeover(&Server::start_with(&flags));
}

#[test]
fn no_script_takes_over_a_server_that_another_script_has_set_up() {
    let server = Server::start_with(&["--await-setup"]);
    post(&server, "/clusterInit", "username=root&password=secret").expect(200);
    check_no_takeover(&server);
    check_no_takeover(&server.restart());
}

#[test]
fn a_password_at_start_ends_the_login_that_a_script_named() {
    let server = Server::start();
    goes_through(&server, COMPOSE);
    let server = Server::start_in(server.stop(), &["--password", "secret"]);
    assert!(!logs_in(&server, NAME, PASSWORD));
    let server = Server::start_in(server.stop(), &["--await-setup"]);
    assert!(!logs_in(&server, NAME, PASSWORD));
}

#[test]
fn a_server_that_awaits_set_up_listens_anywhere_and_serves_no_data() {
    let server = Server::with_bucket("b");
    server.put("/b/docs/k", &json!(1)).expect(200);
    let user = json!({"password": "p", "buckets": {"b": "read"}});
    server.put("/_users/app", &user).expect(200);
    let flags = [
        "--await-setup",
        "--http",
        "0.0.0.0:0",
        "--memcached-bucket",
        "b",
    ];
    let server = Server::start_in(server.stop(), &flags);
    let client = Client::new(SocketAddr::from((
        Ipv4Addr::LOCALHOST,
        server.http_address().port(),
    )));

    for (name, password) in [("Administrator", "password"), ("app", "p"), ("b", "")] {
        assert!(!logs_in(&server, name, password));
        for path in [
            "/b/docs/k",
            "/pools/default",
            "/pools/default/buckets",
            "/_users",
            "/metrics",
        ] {
            let refusal = client.as_user(name, password).get(path).expect(401);
            assert!(refusal.reason().contains("awaits set-up"));
        }
    }
    Wire::connect(&server).expect(wire::NO_ACCESS, &wire::request(wire::GET, "k"));
    assert_eq!(client.get("/pools").json()["pools"], json!([]));

    let named = ("host", "couchbase:8091");
    let from_a_page = [named, ("origin", "http://couchbase:8091")];
    client
        .request("POST", "/clusterInit", &from_a_page, LOGIN)
        .expect(403);
    post(&client, "/clusterInit", "username=app&password=p").expect(400);
    client
        .request("POST", "/clusterInit", &[named], LOGIN)
        .expect(200);
    let owner = client.as_user(NAME, PASSWORD);
    assert_eq!(owner.get("/pools").json()["pools"][0]["name"], "default");
    assert_eq!(owner.get("/b/docs/k").text(), "1");
    owner.put("/_users/ci", &user).expect(400);
    assert!(logs_in(&server, "app", "p"));
}

#[test]
fn a_call_that_began_before_the_administrator_was_named_changes_nothing() {
    let server = Server::start_with(&["--await-setup"]);
    let form = "hostname=elsewhere";
    let headers = [
        ("content-length", &*form.len().to_string()),
        ("expect", "100-continue"),
    ];
    let mut late = BufReader::new(server.send("PUT", EXTERNAL, &headers, "").unwrap());
    Reply::read(&mut late, "PUT").unwrap().expect(100);
    post(&server, "/settings/web", LOGIN).expect(200);

    late.get_mut().write_all(form.as_bytes()).unwrap();
    Reply::read(&mut late, "PUT").unwrap().expect(401);
    let pool = server
        .as_user(NAME, PASSWORD)
        .get("/pools/default")
        .expect(200);
    assert!(!pool.text().contains("elsewhere"));
}

#[test]
fn sdks_are_told_the_external_address_and_can_tell_it_from_the_node_s_own() {
    let server = Server::start();
    goes_through(&server, TESTCONTAINERS);
    let server = server.restart();
    let node = || -> Value {
        let mut wire = Wire::open_as(&server, &[], NAME, PASSWORD);
        let map = wire.expect(OK, &wire::request(wire::CLUSTER_CONFIG, ""));
        map.json()["nodesExt"][0].take()
    };
    let ports = json!({"kv": 32003, "mgmt": 32001, "capi": 32004, "n1ql": 32005});
    let external = json!({"external": {"hostname": "localhost", "ports": ports}});
    assert_eq!(
        (&node()["hostname"], &node()["alternateAddresses"]),
        (&json!("couchbase"), &external)
    );

    server.delete(EXTERNAL).expect(200);
    assert_eq!(
        (&node()["hostname"], &node()["alternateAddresses"]),
        (&json!("$HOST"), &Value::Null)
    );
}

#[test]
fn settings_are_echoed_and_a_bad_one_changes_nothing() {
    let server = Server::start();
    goes_through(&server, CLUSTER_INIT);
    let warned = post(
        &server,
        "/pools/default",
        "memoryQuota=600&clusterName=taps",
    );
    assert_eq!(
        warned.header("x-warning"),
        Some("ignored settings: memoryQuota")
    );
    for (path, form, field) in [
        (
            "/clusterInit",
            "username=x&password=y&memoryQuota=lots",
            "memoryQuota",
        ),
        ("/clusterInit", "username=x&clusterName=other", "password"),
        ("/node/controller/rename", "", "hostname"),
        ("/node/controller/rename", "hostname=a%22%2Fb", "hostname"),
        ("/nodeInit", "hostname=host:8091", "hostname"),
        ("/settings/indexes", "storageMode=tape", "storageMode"),
    ] {
        assert!(post(&server, path, form).expect(400).json()["errors"][field].is_string());
    }
    server
        .request("PUT", EXTERNAL, &[], "hostname=h&kv=0")
        .expect(400);

    let pool = server.get("/pools/nodes").json();
    assert_eq!(
        (&pool["clusterName"], &pool["memoryQuota"]),
        (&json!("taps"), &json!(600))
    );
    let configured = format!("couchbase:{}", server.http_address().port());
    assert_eq!(pool["nodes"][0]["configuredHostname"], configured);
    assert_eq!(
        server.get("/settings/indexes").json(),
        json!({"storageMode": "forestdb"})
    );
    assert!(logs_in(&server, NAME, PASSWORD) && !logs_in(&server, "x", "y"));
}
