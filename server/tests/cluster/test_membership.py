"""Nodes that come, go and lose their folders."""

import contextlib
import functools
import json
import random
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import kv, sdks, stock
from harness.load import repeating
from harness.nodes import start_all
from harness.system import PATIENCE_S, wait_for

# What the SDKs use unless they are told otherwise.
SDK_TIMEOUT_S = 2.5


@contextlib.contextmanager
def both_sdks(cluster, timeout_s):
    with (
        sdks.Ledger(sdks.java_ledger(), cluster.nodes, "b", timeout_s) as java,
        sdks.Ledger(sdks.python_ledger(), cluster.nodes, "b", timeout_s) as python,
    ):
        ledgers = [java, python]
        wait_for_service(ledgers)
        yield ledgers
        for ledger in ledgers:
            ledger.finish()
    stored = cluster.running()[-1].documents("b")
    assert [key for key in java.written + python.written if stored.get(key) != {"key": key}] == []


def wait_for_service(ledgers):
    for ledger in ledgers:
        ledger.wait_for_service()


def test_the_sdks_ride_out_a_join_and_a_kill(cluster):
    with both_sdks(cluster, SDK_TIMEOUT_S) as ledgers:
        cluster.grow()
        cluster.settle()
        wait_for_service(ledgers)

        cluster.nodes[0].kill()
        cluster.settle()
        wait_for_service(ledgers)


def test_a_rolling_restart_loses_no_request(cluster):
    stock.fill(cluster.nodes[0])
    keys, counts = kv.key_in_each_partition("count"), Counter()
    # As behind a load balancer, REST requests avoid the node that is being restarted.
    in_rotation, rotation_lock = list(cluster.nodes), threading.Lock()

    def use_rest():
        with rotation_lock:
            node, key = random.choice(in_rotation), random.choice(keys)
            counts[key] += 1
            assert node.call("POST", f"/b/_counter/{key}?initial=1")["value"] == counts[key]
            if counts.total() % 10 == 0:
                stock.assert_whole(node)

    with both_sdks(cluster, PATIENCE_S) as ledgers, repeating(use_rest):
        for node in cluster.nodes:
            with rotation_lock:
                in_rotation.remove(node)
            node.stop()
            node.start()
            in_rotation.append(node)
            cluster.settle()
        wait_for_service(ledgers)

    assert [ledger.failures for ledger in ledgers] == [[], []]


def test_no_row_is_missing_or_doubled_while_a_fourth_node_joins(cluster):
    stock.fill(cluster.nodes[0])
    readers = [functools.partial(stock.assert_whole, node) for node in cluster.nodes]
    url = cluster.nodes[1].kv_url

    with repeating(*readers, pause_s=0.3):
        joiner = cluster.new_node()
        joiner.start()
        # With so long a pause, the check runs once, beside the rebalance.
        with repeating(lambda: sdks.run_check("sdk_check", "--connstr", url), pause_s=PATIENCE_S):
            stock.assert_whole(joiner)
            cluster.settle()

    stock.assert_whole(joiner)
    assert Counter(cluster.holders("b")) == dict.fromkeys(cluster.nodes, 4)
    pairs = zip(cluster.holders("b"), cluster.holders("b", "standby"), strict=True)
    assert all(owner is not standby for owner, standby in pairs)


def test_a_new_map_is_pushed_to_clients_that_ask(cluster):
    features = kv.SDK_FEATURES + kv.PUSH_FEATURES
    with contextlib.closing(kv.Kv(cluster.nodes[0].kv, "b", features)) as client:
        config = json.loads(client.request(kv.GET_CONFIG).value)
        cluster.nodes[1].stop()
        while len(config["nodesExt"]) == 3:
            pushed, before = client.receive(), config
            assert pushed.magic == 0x82
            config = json.loads(pushed.value)
            assert (config["revEpoch"], config["rev"]) >= (before["revEpoch"], before["rev"])
    assert len(config["vBucketServerMap"]["serverList"]) == 2


def test_everything_returns_after_every_folder_is_deleted(cluster):
    first, second, third = cluster.nodes
    largest = random.randbytes(20 << 20)
    stock.fill(first)
    second.call("PUT", "/b/docs/largest", largest)
    second.call("PUT", "/_users/app", {"password": "hops and barley", "buckets": {"b": "read"}})
    third.call("POST", "/pools/default/buckets/b/scopes/_default/collections", {"name": "c"})
    path = "/b/docs/flagged?collection=_default.c"
    third.call("PUT", f"{path}&flags=7&expires=4000000000", {"a": 1})
    third.call("PUT", "/b/_guardrails", {"slow_ms": 77})
    first.call("PUT", "/b/docs/deleted", {})
    last_cas = int(first.call("DELETE", "/b/docs/deleted")["cas"])
    before = first.request("GET", path).headers

    for node in cluster.nodes:
        node.kill()
        shutil.rmtree(node.data)
    start_all(cluster.nodes)
    cluster.settle()

    for node in cluster.nodes:
        stock.assert_whole(node)
        assert node.request("GET", "/b/docs/deleted").status == 404
        assert node.get("/b/_guardrails")["slow_ms"] == 77
        after = node.request("GET", path, login=("app", "hops and barley")).headers
        for name in ("ETag", "X-Flags", "X-Expires"):
            assert after[name] == before[name]
    # Compared apart from the assertion, so that a failure does not print 20 MiB.
    is_intact = first.request("GET", "/b/docs/largest").body == largest
    assert is_intact
    assert int(first.call("PUT", "/b/docs/deleted", {})["cas"]) > last_cas


def test_one_node_carries_on_after_the_other_two_are_lost(cluster):
    survivor, *lost = cluster.nodes
    stock.fill(survivor)
    cursor = survivor.get("/b/_changes?since=now")["next"]
    survivor.store("b", dict.fromkeys(kv.key_in_each_partition(), 1))

    for node in lost:
        node.kill()
    cluster.settle()

    stock.assert_whole(survivor)
    changed = [row["id"] for row in survivor.get(f"/b/_changes?since={cursor}")["rows"]]
    assert sorted(changed) == sorted(kv.key_in_each_partition())
    wait_for("a write", lambda: survivor.request("PUT", "/b/docs/new", {}).status == 200)


def test_a_change_outlasts_a_cut_off_node_which_then_joins_as_a_new_one(new_cluster):
    cluster = new_cluster(has_links=True)
    first, _, cut_off = cluster.grow(3)
    cluster.create_bucket("b")
    login, old_id = ("app", "hops and barley"), cut_off.id()
    first.call("PUT", "/_users/app", {"password": login[1], "buckets": {"b": "write"}})
    owners = zip(kv.key_in_each_partition(), cluster.holders("b"), strict=True)
    path = next(f"/b/docs/{key}" for key, owner in owners if owner is first)

    cluster.engine_links[cut_off].cut()
    first.call("DELETE", "/_users/app")
    # It still knows the user, and can still reach the owner.
    assert cut_off.request("PUT", path, 1, login=login).status in (503, 504)

    cluster.engine_links[cut_off].mend()
    cluster.settle()
    assert cut_off.id() != old_id
    assert cut_off.request("PUT", path, 1, login=login).status == 401
    assert cut_off.request("GET", path).status == 404


def test_only_one_of_several_creations_of_a_bucket_succeeds(cluster):
    def create(node):
        return node.request("POST", "/pools/default/buckets", {"name": "raced"}).status < 300

    with ThreadPoolExecutor(3) as threads:
        assert sum(threads.map(create, cluster.nodes)) == 1
    assert [bucket["name"] for bucket in cluster.settle()["buckets"]] == ["b", "raced"]


def test_creations_on_several_nodes_at_once_keep_to_the_limit_on_buckets(cluster):
    def create(node, name):
        settings = {"name": name, "partitions": 1, "ramQuotaMB": 16}
        return node.request("POST", "/pools/default/buckets", settings)

    for n in range(126):
        assert create(cluster.nodes[0], f"b{n}").status == 202
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(create, cluster.nodes, "xyz"))
    assert sorted(reply.status for reply in replies) == [202, 400, 400]
    assert sum(b"at most 128 buckets" in reply.body for reply in replies) == 2
    assert len(cluster.settle()["buckets"]) == 128
