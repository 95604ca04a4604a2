"""The official Python SDK against the real server, named by $TAPROOM_BIN."""

import contextlib
import json
import os
import signal
import ssl
import subprocess
import sys
import time
from datetime import timedelta
from urllib.request import urlopen

import couchbase.exceptions as errors
import couchbase.subdocument as subdocument
import pytest
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.management.buckets import BucketType, CreateBucketSettings
from couchbase.management.views import DesignDocument, DesignDocumentNamespace, View
from couchbase.options import (
    ClusterOptions,
    ClusterTimeoutOptions,
    TransactionConfig,
    ViewOptions,
)
from couchbase.transcoder import RawBinaryTranscoder

PRODUCTION = DesignDocumentNamespace.PRODUCTION
pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


class Server:
    """Keeps its ports from one start to the next."""

    def __init__(self, folder):
        self.folder = folder
        self.addresses = {"HTTP": "127.0.0.1:0", "KV": "127.0.0.1:0"}
        self.process = None

    def start(self, *flags):
        command = [os.environ["TAPROOM_BIN"], "serve", "--data", self.folder, *flags]
        command += ["--http", self.addresses["HTTP"], "--kv", self.addresses["KV"]]
        # The developer's own settings must not reach a test's server.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("TAPROOM_")}
        self.process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)
        for protocol in self.addresses:
            line = next(line for line in self.process.stdout if line.startswith(f"{protocol} on "))
            self.url = line.split()[-1]
            self.addresses[protocol] = self.url.partition("://")[2]

    def stop(self, how=signal.SIGKILL):
        with self.process:
            self.process.send_signal(how)

    def connect(self, password="password", transactions=None, **trust):
        timeouts = ClusterTimeoutOptions(kv_timeout=timedelta(seconds=10))
        login = PasswordAuthenticator("Administrator", password, **trust)
        options = ClusterOptions(login, timeout_options=timeouts, transaction_config=transactions)
        return Cluster(self.url, options)


@pytest.fixture
def server(tmp_path):
    server = Server(tmp_path / "data")
    yield server
    server.stop()


def create_bucket(cluster):
    settings = CreateBucketSettings(name="b", bucket_type=BucketType.COUCHBASE, ram_quota_mb=100)
    cluster.buckets().create_bucket(settings)
    bucket = cluster.bucket("b")
    design = DesignDocument("d", {"v": View("function (doc) { emit(doc.n, null); }")})
    bucket.view_indexes().upsert_design_document(design, PRODUCTION)
    return bucket


def view_keys(bucket):
    return [row.key for row in bucket.view_query("d", "v", ViewOptions(namespace=PRODUCTION))]


def eventually(call):
    deadline = time.monotonic() + 60
    while True:
        try:
            return call()
        except errors.CouchbaseException:
            assert time.monotonic() < deadline
            time.sleep(0.1)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_the_same_handles_carry_on_after_a_restart(server, how):
    server.start()
    bucket = create_bucket(server.connect())
    documents = bucket.default_collection()
    cas = documents.upsert("k", {"n": 1}).cas
    assert view_keys(bucket) == [1]

    server.stop(how)
    server.start()

    assert eventually(lambda: documents.get("k")).value == {"n": 1}
    documents.replace("k", {"n": 2}, cas=cas)
    assert eventually(lambda: view_keys(bucket)) == [2]


def test_the_same_handles_carry_on_after_the_bucket_is_made_again(server):
    server.start()
    cluster = server.connect()
    documents = create_bucket(cluster).default_collection()
    documents.upsert("k", {"n": 1})

    cluster.buckets().drop_bucket("b")
    create_bucket(cluster)

    assert not eventually(lambda: documents.exists("k")).exists


def issue_certificate(folder):
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    command += ["-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


def test_documents_and_views_work_over_tls_at_an_advertised_name(server, tmp_path):
    certificate, key = issue_certificate(tmp_path)
    flags = ["--tls-cert", certificate, "--tls-key", key, "--advertise-host", "localhost"]
    server.start(*flags, "--password", "s3cret,=")

    assert server.url.startswith("couchbases://")
    bucket = create_bucket(server.connect("s3cret,=", cert_path=str(certificate)))
    large = {"n": 1, "padding": "x" * (1 << 20)}
    bucket.default_collection().upsert("k", large)
    assert bucket.default_collection().get("k").value == large
    assert view_keys(bucket) == [1]


def test_sighup_takes_up_a_renewed_certificate_but_not_a_broken_one(server, tmp_path):
    certificate, key = issue_certificate(tmp_path)
    server.start("--tls-cert", certificate, "--tls-key", key)
    first = certificate.read_text()

    def served():
        addresses = [address.split(":") for address in server.addresses.values()]
        return {ssl.get_server_certificate((host, int(port))) for host, port in addresses}

    def call(path, body=None):
        url = f"https://{server.addresses['HTTP']}{path}"
        with urlopen(url, body, context=ssl.create_default_context(cadata=renewed)) as reply:
            return reply.read()

    def problems():
        return [problem["task"] for problem in json.loads(call("/b/_stats"))["problems"]]

    def reload_until(condition):
        server.process.send_signal(signal.SIGHUP)
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    issue_certificate(tmp_path)
    renewed = certificate.read_text()
    assert served() == {first}
    reload_until(lambda: served() == {renewed})
    call("/pools/default/buckets", b"name=b")

    # The second is a renewal that has written its certificate, but not yet its key.
    for broken in ("not a certificate", first):
        certificate.write_text(broken)
        reload_until(lambda: problems() == ["reloading the certificate"])
        assert served() == {renewed}
        certificate.write_text(renewed)
        reload_until(lambda: problems() == [])


def test_what_is_absent_fails_with_its_own_error_not_a_timeout(server):
    server.start()
    cluster = server.connect()
    bucket = create_bucket(cluster)
    documents = bucket.default_collection()
    documents.upsert("k", {"n": 1})

    with pytest.raises(errors.ServiceUnavailableException):
        list(cluster.analytics_query("SELECT 1"))
    with pytest.raises(errors.ScopeNotFoundException):
        bucket.scope("s").collection("c").get("k")
    assert documents.get("k").value == {"n": 1}


def test_paths_metadata_and_replica_look_ups(server):
    before = int(time.time())
    server.start()
    documents = create_bucket(server.connect()).default_collection()
    documents.upsert("k", {"tags": ["a", "b", "c"]})

    modified = subdocument.get("$document.last_modified", xattr=True)
    found = documents.lookup_in("k", [modified, subdocument.get("tags.[2]")])
    assert before <= found.content_as[int](0) <= time.time()
    assert found.content_as[str](1) == "c"
    replica = documents.lookup_in_any_replica("k", [subdocument.get("tags[0]")])
    assert replica.content_as[str](0) == "a"


DIE_IN_A_TRANSACTION = """
import os, sys
from datetime import timedelta
from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.options import ClusterOptions, TransactionOptions

cluster = Cluster(sys.argv[1], ClusterOptions(PasswordAuthenticator("Administrator", "password")))
documents = cluster.bucket("b").default_collection()

def stage_and_die(attempt):
    attempt.replace(attempt.get(documents, "k"), {"n": 100})
    attempt.insert(documents, "new", {"n": 100})
    os._exit(3)

cluster.transactions.run(stage_and_die, TransactionOptions(timeout=timedelta(seconds=3)))
"""


def test_a_dead_clients_transaction_is_discarded_with_no_cleaner_running(server):
    server.start()
    config = TransactionConfig(timeout=timedelta(seconds=60), cleanup_lost_attempts=False)
    cluster = server.connect(transactions=config)
    documents = create_bucket(cluster).default_collection()
    documents.upsert("k", {"n": 1})
    assert subprocess.run([sys.executable, "-c", DIE_IN_A_TRANSACTION, server.url]).returncode == 3

    def add_one(attempt):
        # The SDK tries again after a conflict only if the error does not leave this function.
        with contextlib.suppress(errors.TransactionOperationFailed):
            found = attempt.get(documents, "k")
            attempt.replace(found, {"n": found.content_as[dict]["n"] + 1})

    cluster.transactions.run(add_one)
    assert documents.get("k").value == {"n": 2}
    assert not documents.exists("new").exists


def test_the_sdks_cleaner_removes_a_decided_attempt_by_the_servers_clock(server):
    server.start()
    cluster = server.connect(transactions=TransactionConfig(cleanup_window=timedelta(seconds=1)))
    documents = create_bucket(cluster).default_collection()
    record = "_txn:atr-98-#1bc7"
    documents.upsert(record, b"\0", transcoder=RawBinaryTranscoder())
    for name, timeout_ms in [("over", 1), ("current", 3_600_000)]:
        attempt = {"tid": name, "st": "ABORTED", "exp": timeout_ms, "d": "n"}
        began = subdocument.MutationMacro.cas()
        specs = [
            subdocument.upsert(f"attempts.{name}", attempt, xattr=True, create_parents=True),
            subdocument.upsert(f"attempts.{name}.tst", began, xattr=True),
        ]
        documents.mutate_in(record, specs)

    def attempts():
        found = documents.lookup_in(record, [subdocument.get("attempts", xattr=True)])
        return set(found.content_as[dict](0))

    # The SDK starts its cleaner at a transaction's first write.
    cluster.transactions.run(lambda attempt: attempt.insert(documents, "other", {}))
    deadline = time.monotonic() + 60
    while "over" in attempts():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert attempts() == {"current"}
