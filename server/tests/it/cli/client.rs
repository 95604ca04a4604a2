//! The Rust client. Retries and connection reuse are watched from a scripted stand-in.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};
use taproom_client::{
    Bucket, BucketSettings, ChangeQuery, Client, Error, Follow, Method, Query, Row, TestServer,
};

use crate::support::Server;

fn start(arguments: &[&str]) -> TestServer {
    TestServer::start_program(env!("CARGO_BIN_EXE_taproom"), arguments).unwrap()
}

async fn empty_bucket() -> (TestServer, Bucket) {
    let server = start(&[]);
    let client = server.client().unwrap();
    client
        .create_bucket("100%", &BucketSettings::default())
        .await
        .unwrap();
    (server, client.bucket("100%"))
}

/// Accepts one connection only, and answers its requests with these status lines.
fn stand_in(statuses: &'static [&'static str]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        let (stream, _) = listener.accept().unwrap();
        let mut lines = BufReader::new(&stream).lines();
        for status in statuses {
            lines.find(|line| line.as_ref().unwrap().is_empty());
            write!(
                &stream,
                "HTTP/1.1 {status}\r\nContent-Length: 2\r\n\r\n{{}}"
            )
            .unwrap();
        }
    });
    url
}

/// Answers one request on each connection, with the next of these statuses and always this body.
fn proxy(statuses: &'static [u16], body: &'static str) -> Bucket {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for status in statuses {
            let (stream, _) = listener.accept().unwrap();
            let mut lines = BufReader::new(&stream).lines();
            lines.find(|line| line.as_ref().unwrap().is_empty());
            let head = format!("Connection: close\r\nContent-Length: {}", body.len());
            write!(&stream, "HTTP/1.1 {status} Any\r\n{head}\r\n\r\n{body}").unwrap();
        }
    });
    Client::new(&url).unwrap().bucket("b")
}

#[tokio::test]
async fn writes_honour_their_conditions_and_fail_with_typed_errors() {
    let (_server, bucket) = empty_bucket().await;
    let key = "a/../b?c=d#é +";
    let first = bucket
        .put(key, &json!({"list": []}))
        .if_absent()
        .persist()
        .await
        .unwrap();
    assert!(matches!(
        bucket.put(key, &1).if_absent().await,
        Err(Error::Conflict(_))
    ));
    bucket
        .merge(key, &json!({"n": 1}))
        .if_cas(first)
        .await
        .unwrap();
    let last = bucket
        .patch(key, &json!([{"op": "add", "path": "/list/-", "value": 2}]))
        .await
        .unwrap();

    let misfit = json!([{"op": "test", "path": "/n", "value": 2}]);
    assert!(matches!(
        bucket.patch(key, &misfit).await,
        Err(Error::Conflict(_))
    ));

    let document = bucket.get(key).await.unwrap();
    assert_eq!(
        (document.cas, document.json().unwrap()),
        (Some(last), json!({"list": [2], "n": 1}))
    );
    assert!(matches!(document.json::<u8>(), Err(Error::Json(_))));
    assert!(matches!(
        bucket.put(&"k".repeat(251), &1).await,
        Err(Error::Invalid(_))
    ));
    assert!(matches!(
        bucket.delete(key).if_cas(first).await,
        Err(Error::Conflict(_))
    ));
    bucket.delete(key).if_cas(last).await.unwrap();
    assert!(matches!(bucket.get(key).await, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn concurrent_updates_lose_nothing_and_keep_the_expiry() {
    let (_server, bucket) = empty_bucket().await;
    bucket
        .put("n", &0)
        .ttl(Duration::from_hours(1))
        .await
        .unwrap();
    let mut tasks = tokio::task::JoinSet::new();
    for _ in 0..40 {
        let bucket = bucket.clone();
        tasks.spawn(async move { bucket.update("n", |n: &mut u32| *n += 1).await.unwrap() });
    }
    tasks.join_all().await;

    let (mut export, mut text) = (bucket.export().await.unwrap(), Vec::new());
    while let Some(chunk) = export.chunk().await.unwrap() {
        text.extend(chunk);
    }
    let line: Value =
        serde_json::from_str(String::from_utf8(text).unwrap().lines().nth(1).unwrap()).unwrap();
    assert_eq!((&line["doc"], line["expires"].is_u64()), (&json!(40), true));
}

#[tokio::test]
async fn an_update_keeps_the_flags() {
    let server = Server::with_bucket("b");
    server
        .put("/b/docs/n?flags=33554432", &json!(1))
        .expect(200);
    let bucket = Client::new(&server.url()).unwrap().bucket("b");

    bucket.update("n", |n: &mut u32| *n += 1).await.unwrap();

    let reply = server.get("/b/docs/n");
    assert_eq!(
        (reply.json(), reply.header("x-flags")),
        (json!(2), Some("33554432"))
    );
}

#[tokio::test]
async fn multiget_follows_links_and_fails_row_by_row() {
    let (server, bucket) = empty_bucket().await;
    bucket
        .put("beer", &json!({"comments": ["c"]}))
        .await
        .unwrap();
    bucket.put("c", &json!({"user_id": 525})).await.unwrap();
    bucket.put("user:525", &Value::Null).await.unwrap();
    bucket.put_bytes("binary", &b"\xff\0"[..]).await.unwrap();
    server
        .client()
        .unwrap()
        .request(Method::PUT, "/100%25/_blocked/hot", None)
        .await
        .unwrap();

    let steps = [
        Follow::path("comments"),
        Follow::path("user_id").prefix("user:"),
    ];
    let page = bucket
        .multiget(&["beer", "binary", "gone", "hot"], &steps)
        .await
        .unwrap();
    assert_eq!(page.rows[1].document.as_ref().unwrap().body, &b"\xff\0"[..]);
    assert!(matches!(page.rows[2].document, Err(Error::NotFound(_))));
    assert!(matches!(page.rows[3].document, Err(Error::Throttled(_))));
    let user = &page.linked[1][0];
    assert_eq!(
        (&*user.key, &user.document.as_ref().unwrap().body[..]),
        ("user:525", &b"null"[..])
    );
}

#[tokio::test]
async fn a_query_gives_the_same_rows_whatever_its_page_size() {
    let (_server, bucket) = empty_bucket().await;
    let lines: Vec<_> = (0..120)
        .map(|n| json!({"id": format!("k{n:03}"), "doc": n}).to_string())
        .collect();
    assert_eq!(bucket.bulk(lines.join("\n")).await.unwrap().written, 120);
    let design = json!({"views": {"v": {"map": "function (n) { emit(n % 3, n); }"}}});
    bucket.put_design("d", design.to_string()).await.unwrap();

    let of = |key| (0..120_u32).filter(move |n| n % 3 == key);
    let cases: [(Query, Vec<_>); 3] = [
        (Query::new(), of(0).chain(of(1)).chain(of(2)).collect()),
        (Query::new().keys([2, 0]), of(2).chain(of(0)).collect()),
        (
            Query::new().descending().parameter("skip", 5).limit(50),
            of(2).rev().chain(of(1).rev()).skip(5).take(50).collect(),
        ),
    ];
    for (query, expected) in cases {
        for query in [query.clone(), query.parameter("page_bytes", 200)] {
            let rows = bucket.query("d", "v", query).collect().await.unwrap();
            assert_eq!(
                rows.iter()
                    .map(Row::value)
                    .collect::<Result<Vec<u32>, _>>()
                    .unwrap(),
                expected
            );
        }
    }
}

#[tokio::test]
async fn a_refusal_is_retried_after_a_pause_on_the_same_connection() {
    let url = stand_in(&[
        "503 Busy",
        "429 Slow\r\nRetry-After: 1",
        "200 OK",
        "500 Broken",
        "200 OK",
    ]);
    let (client, start) = (Client::new(&url).unwrap(), Instant::now());
    assert_eq!(
        client.request(Method::GET, "/", None).await.unwrap(),
        json!({})
    );
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert!(matches!(
        client.request(Method::GET, "/", None).await,
        Err(Error::Server(_))
    ));

    let url = stand_in(&["503 Busy", "429 Slow"]);
    let client = Client::builder(&url).retries(1).build().unwrap();
    assert!(matches!(
        client.request(Method::GET, "/", None).await,
        Err(Error::Throttled(_))
    ));
    assert!(matches!(
        Client::new(&stand_in(&[])).unwrap().buckets().await,
        Err(Error::Connection { .. })
    ));
}

#[tokio::test]
async fn followers_outlast_a_gateway_failure_once_they_have_had_an_answer() {
    let (page, event) = (r#"{"rows":[],"next":"1"}"#, "data: {\"rows\":[]}\n\n");
    // Only a follower that goes on after the 502 and the 504 meets the 403.
    let statuses = &[502, 200, 502, 504, 403];

    let mut changes = proxy(statuses, page).follow_changes(ChangeQuery::new());
    assert!(matches!(changes.next().await, Err(Error::Server(_))));
    changes.next().await.unwrap();
    assert!(matches!(changes.next().await, Err(Error::Denied(_))));

    let mut live = proxy(statuses, event).follow_query("d", "v", &Query::new());
    assert!(matches!(live.next().await, Err(Error::Server(_))));
    live.next().await.unwrap();
    assert!(matches!(live.next().await, Err(Error::Denied(_))));
}

#[tokio::test]
async fn tls_trusts_only_the_given_roots_and_a_password_is_needed() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let [certificate, key] =
        ["cert", "key"].map(|name| folder.path().join(name).display().to_string());
    fs::write(&certificate, ours.cert.pem()).unwrap();
    fs::write(&key, ours.signing_key.serialize_pem()).unwrap();
    let server = start(&[
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
        "--password",
        "sesame-open",
    ]);
    let list = async |roots: String, password| {
        let builder = Client::builder(server.url()).root_certificates(roots);
        builder
            .credentials("Administrator", password)
            .build()
            .unwrap()
            .buckets()
            .await
    };

    assert!(
        list(ours.cert.pem(), "sesame-open")
            .await
            .unwrap()
            .is_empty()
    );
    assert!(matches!(
        list(ours.cert.pem(), "wrong").await,
        Err(Error::Denied(_))
    ));
    assert!(matches!(
        list(other.cert.pem(), "sesame-open").await,
        Err(Error::Connection { .. })
    ));
}

#[test]
fn a_test_server_that_cannot_start_says_why() {
    let error =
        TestServer::start_program(env!("CARGO_BIN_EXE_taproom"), &["--no-such-flag"]).unwrap_err();
    assert!(error.to_string().contains("--no-such-flag"), "{error}");
}

#[tokio::test]
async fn an_embedded_server_says_that_it_is_in_no_cluster() {
    let server = start(&[]);
    let status = server.client().unwrap().cluster_status().await.unwrap();
    assert_eq!(status, json!({"mode": "embedded"}));
}
