//! When alarms begin and end, how they are kept, and their webhook.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;

use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::*;
use crate::support::{PATIENCE, eventually};

/// Takes one posted alarm, and answers with `status`.
fn receive(stream: impl Read + Write, status: u16) -> Value {
    let mut stream = BufReader::new(stream);
    let lines = (&mut stream).lines().map(Result::unwrap);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], "POST /hook?token=hush HTTP/1.1");
    let length = head
        .iter()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    stream.read_exact(&mut body).unwrap();
    let reply = format!("HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n");
    stream.get_mut().write_all(reply.as_bytes()).unwrap();
    serde_json::from_slice(&body).unwrap()
}

/// A webhook receiver on loopback, which answers with these statuses in turn and then stops.
fn receiver(statuses: &'static [u16]) -> (String, mpsc::Receiver<Value>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/hook?token=hush", listener.local_addr().unwrap());
    let (sender, received) = mpsc::channel();
    std::thread::spawn(move || {
        for status in statuses {
            let alarm = receive(listener.accept().unwrap().0, *status);
            sender.send(alarm).unwrap();
        }
    });
    (url, received)
}

#[test]
fn an_episode_is_one_alarm_across_restarts_and_is_kept_after_it_ends() {
    let server = server_with(&json!({"big_doc_bytes": 100}));
    server.put("/b/docs/big", &of_size(200)).expect(200);
    let raised = alarms(&server);
    assert_eq!(
        (&raised[0]["kind"], &raised[0]["bytes"]),
        (&json!("big_document"), &json!(200))
    );

    let server = server.kill_and_restart();
    assert_eq!(alarms(&server), raised);
    server.delete("/b/docs/big").expect(200);
    assert!(alarms(&server)[0]["cleared"].is_u64());
    server.put("/b/docs/big", &of_size(300)).expect(200);
    alarms(&server);

    let server = server.restart();
    assert_eq!(column(&alarms(&server), "id"), json!([2, 1]));
    assert_eq!(
        column(&rows(&server, "/_alarms?active=true", "alarms"), "bytes"),
        json!([300])
    );
    assert_eq!(
        column(&rows(&server, "/_alarms?active=false", "alarms"), "bytes"),
        json!([200])
    );
}

#[test]
fn a_big_document_that_is_rewritten_all_the_time_is_one_alarm() {
    let server = server_with(&json!({"big_doc_bytes": 100}));
    let client = Client::clone(&server);
    let done = AtomicBool::new(false);
    let rewrite = || client.load("b", (0..20).map(|_| ("big", of_size(200))));
    rewrite();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..2000)
                .take_while(|_| !done.load(Ordering::Relaxed))
                .for_each(|_| rewrite());
        });
        for _ in 0..100 {
            client.get("/_alarms").expect(200);
        }
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!(column(&alarms(&server), "active"), json!([true]));
}

#[test]
fn an_alarm_is_logged_on_one_line_without_anyone_asking() {
    let server = server_with(&json!({"hot_key_per_min": 10}));
    multiget(&server, &["two\nlines\u{1b}[31m"; 50]);
    eventually("it is logged", || {
        server
            .output()
            .contains(r#"Key "two\nlines\u001b[31m" was read "#)
    });
    assert!(
        alarms(&server)[0]["advice"]
            .as_str()
            .unwrap()
            .contains("find no document")
    );

    let server = server.restart();
    assert_eq!(column(&alarms(&server), "sampler_type"), json!(["READS"]));
}

#[test]
fn the_webhook_hears_of_an_episodes_start_and_end_in_order_despite_failures() {
    let (url, received) = receiver(&[503, 429, 200, 204]);
    let server = server_with(&json!({"big_doc_bytes": 100, "webhook": url}));
    let next = || received.recv_timeout(PATIENCE).unwrap();

    server.put("/b/docs/big", &of_size(200)).expect(200);
    let raised = next();
    assert_eq!(raised, alarms(&server)[0]);
    server.delete("/b/docs/big").expect(200);
    let cleared = alarms(&server).remove(0);
    assert_eq!([next(), next(), next()], [raised.clone(), raised, cleared]);
}

#[test]
fn a_failing_webhook_is_tried_five_times_and_a_refusing_one_once() {
    let (url, received) = receiver(&[500, 500, 500, 500, 500, 404, 200]);
    let server = server_with(&json!({"big_doc_bytes": 100, "webhook": url}));
    for key in ["failed", "refused", "taken"] {
        server
            .put(&format!("/b/docs/{key}"), &of_size(200))
            .expect(200);
        alarms(&server);
    }
    let posted: Vec<_> = (0..7)
        .map(|_| received.recv_timeout(PATIENCE).unwrap())
        .collect();
    assert_eq!(column(&posted, "id"), json!([1, 1, 1, 1, 1, 2, 3]));
    assert!(
        server
            .get("/metrics")
            .text()
            .contains(r#"webhook_failures_total{bucket="b"} 2"#)
    );
    eventually("the failure is logged", || {
        server.output().contains("gave up after 5 attempts")
    });
    assert!(!server.output().contains("hush"));
}

#[test]
fn an_https_webhook_is_posted_to_only_if_its_certificate_is_trusted() {
    let [trusted, stranger] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let roots = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&roots, trusted.cert.pem()).unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/hook?token=hush", listener.local_addr().unwrap());
    let (sender, received) = mpsc::channel();
    std::thread::spawn(move || {
        let accept_as = |identity: rcgen::CertifiedKey<rcgen::KeyPair>| {
            #[expect(deprecated, reason = "the server uses the same provider")]
            let config = ServerConfig::builder()
                .with_no_client_auth()
                .with_single_cert(
                    vec![identity.cert.der().clone()],
                    identity.signing_key.into(),
                );
            let tls = ServerConnection::new(config.unwrap().into()).unwrap();
            StreamOwned::new(tls, listener.accept().unwrap().0)
        };
        assert!(accept_as(stranger).read(&mut [0]).is_err());
        sender.send(receive(accept_as(trusted), 200)).unwrap();
    });
    let server = Server::start_with_variable("SSL_CERT_FILE", roots.path());
    server.create_bucket("b");
    set_guardrails(&server, &json!({"big_doc_bytes": 100, "webhook": url}));

    server.put("/b/docs/big", &of_size(200)).expect(200);

    assert_eq!(received.recv_timeout(PATIENCE).unwrap()["key"], "big");
}

#[test]
fn a_damaged_alarm_file_is_reported_and_does_not_stop_the_server() {
    let server = server_with(&json!({"big_doc_bytes": 100}));
    server.put("/b/docs/big", &of_size(200)).expect(200);
    let folder = server.stop();
    std::fs::write(folder.path().join("alarms.json"), "{\"alarms\":[").unwrap();

    let server = Server::start_in(folder, &[]);
    assert_eq!(column(&alarms(&server), "key"), json!(["big"]));
    eventually("it is reported", || server.output().contains("alarms.json"));
}

#[test]
fn a_dropped_bucket_takes_its_alarms_with_it() {
    let server = server_with(&json!({"big_doc_bytes": 100}));
    server.put("/b/docs/big", &of_size(200)).expect(200);
    assert_eq!(alarms(&server).len(), 1);
    server.delete("/pools/default/buckets/b").expect(200);
    server.create_bucket("b");
    assert_eq!(alarms(&server), [] as [Value; 0]);
}

#[test]
fn an_active_alarm_describes_the_document_as_it_is_now() {
    let server = server_with(&json!({"big_collection_items": 10}));
    let alarm_after = |document: Value| {
        server.put("/b/docs/k", &document).expect(200);
        let [alarm] = alarms(&server).try_into().unwrap();
        json!([alarm["summary"], alarm["path"], alarm["items"]])
    };
    alarm_after(json!({"likes": vec![0; 90], "tags": vec![0; 30]}));

    let at_worst = json!([r#"Document "k" has 30 items in "tags""#, "tags", 30]);
    assert_eq!(alarm_after(json!({"tags": vec![0; 30]})), at_worst);
    assert_eq!(
        alarm_after(json!({"tags": vec![0; 20]})),
        json!([r#"Document "k" has 20 items in "tags""#, "tags", 30])
    );
    assert_eq!(alarm_after(json!({})), at_worst);
}
