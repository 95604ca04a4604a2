"""Users, guardrails, reports and backups through any node."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

from harness import kv, stock
from harness.nodes import REPOSITORY, Node, partitions
from harness.system import wait_for

KEYS = kv.key_in_each_partition()


def test_a_change_to_a_user_is_in_force_everywhere_when_it_is_answered(nodes, bucket):
    login, path = ("app", "hops and barley"), f"/{bucket}/docs/k"

    def statuses():
        return [node.request("PUT", path, 1, login=login).status for node in nodes]

    nodes[0].call("PUT", "/_users/app", {"password": login[1], "buckets": {bucket: "write"}})
    assert statuses() == [200] * 3
    nodes[1].call("PUT", "/_users/app", {"buckets": {bucket: "read"}})
    assert statuses() == [403] * 3
    nodes[2].call("DELETE", "/_users/app")
    assert statuses() == [401] * 3


def test_settings_changed_on_all_nodes_at_once_are_all_kept(nodes, bucket):
    def change(node, n):
        node.call("PUT", f"/_users/racer{n}", {"password": "hops and barley"})
        node.call("PUT", f"/{bucket}/_design/d{n}", stock.DESIGN)
        node.call("POST", f"/pools/default/buckets/{bucket}/scopes", {"name": f"s{n}"})

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(change, nodes, range(3)))
    for node in nodes:
        scopes = node.get(f"/pools/default/buckets/{bucket}/scopes")["scopes"]
        assert {scope["name"] for scope in scopes} == {"_default", "s0", "s1", "s2"}
        for n in range(3):
            node.get(f"/_users/racer{n}")
            node.get(f"/{bucket}/_design/d{n}")


def test_a_block_and_a_rate_limit_apply_on_every_node(nodes, bucket):
    nodes[0].store(bucket, {"blocked": 1, "limited": 1})
    nodes[1].call("PUT", f"/{bucket}/_blocked/blocked")
    for node in nodes:
        assert node.request("GET", f"/{bucket}/docs/blocked").status == 429
        assert node.request("PUT", f"/{bucket}/docs/blocked", 2).status == 429
    nodes[2].call("DELETE", f"/{bucket}/_blocked/blocked")
    assert [node.get(f"/{bucket}/docs/blocked") for node in nodes] == [1] * 3

    nodes[0].call("PUT", f"/{bucket}/_guardrails", {"max_reads_per_key_per_s": 1})
    for node in nodes:
        rows = node.call("POST", f"/{bucket}/_multiget", {"keys": ["limited"] * 200})["rows"]
        assert "throttled" in [row.get("error") for row in rows]


def test_every_node_reports_hot_keys_big_keys_and_advice_for_the_whole_bucket(shared, bucket):
    nodes = shared.nodes
    # One key of each node, so that no node can answer from its own figures.
    keys = set(dict(zip(shared.holders(bucket), KEYS, strict=True)).values())
    nodes[0].call("PUT", f"/{bucket}/_guardrails", {"hot_key_per_min": 50, "big_doc_bytes": 1024})
    nodes[1].store(bucket, dict.fromkeys(keys, "x" * 2000))

    def reports_all(node):
        node.call("POST", f"/{bucket}/_multiget", {"keys": [*keys] * 30})
        hot = {row["key"] for row in node.get(f"/{bucket}/_hotkeys")["reads"]}
        big = {row["key"] for row in node.get(f"/{bucket}/_bigkeys")["documents"]}
        alarms = node.get(f"/_alarms?bucket={bucket}&active=true")["alarms"]
        alarmed = {alarm["key"] for alarm in alarms if alarm["kind"] == "hot_key"}
        return hot == big == alarmed == keys

    for node in nodes:
        wait_for("the reports", lambda node=node: reports_all(node))
        advice = node.command("doctor", bucket)
        assert [key for key in keys if f'"{key}"' not in advice] == []


def test_every_node_counts_each_document_once(nodes, bucket):
    stock.fill(nodes[0], bucket)
    for node in nodes:
        assert node.get(f"/{bucket}/_stats")["items"] == len(stock.DOCUMENTS)
        settings = node.get(f"/pools/default/buckets/{bucket}")
        assert settings["basicStats"]["itemCount"] == len(stock.DOCUMENTS)


def test_the_status_names_every_node_and_partition(shared, nodes, bucket):
    for node in nodes:
        status = node.get("/_cluster")
        assert (status["mode"], status["problems"]) == ("cluster", [])
        assert {each["http_port"] for each in status["nodes"]} == {it.http[1] for it in nodes}
        assert [each["is_served"] for each in partitions(status, bucket)] == [True] * 16
        printed = node.command("cluster", "status", "--check")
        assert [it for it in nodes if str(it.http[1]) not in printed] == []
        assert bucket in printed
    assert sorted(map(shared.holders(bucket).count, nodes)) == [5, 5, 6]


def test_the_nodes_metrics_add_up_to_the_bucket(nodes, bucket):
    nodes[0].store(bucket, stock.DOCUMENTS)
    pages = [node.request("GET", "/metrics").body.decode() for node in nodes]

    def each(series):
        return [float(re.search(rf"^{series} (\S+)$", page, re.MULTILINE)[1]) for page in pages]

    assert sum(each(f'taproom_items{{bucket="{bucket}"}}')) == len(stock.DOCUMENTS)
    assert each("taproom_cluster_nodes") == [3] * 3
    rules = (REPOSITORY / "packaging/prometheus-rules.yml").read_text()
    alerted = set(re.findall(r"taproom_cluster_\w+", rules))
    assert alerted and alerted <= set(re.findall(r"^\w+", pages[0], re.MULTILINE))


def test_a_backup_moves_an_embedded_server_into_a_cluster_and_back(nodes, tmp_path):
    def contents(node):
        _header, *lines, _count = node.request("GET", "/moved/_export").body.splitlines()
        # Restoring a deletion leaves a tombstone, which an export lists.
        return sorted(line for line in lines if not line.endswith(b'"deleted":true}'))

    with contextlib.ExitStack() as stack:
        source, target = Node(tmp_path / "node-source"), Node(tmp_path / "node-target")
        for node in (source, target):
            stack.callback(node.kill)
            node.start()
        source.call("POST", "/pools/default/buckets", {"name": "moved"})
        stock.fill(source, "moved")
        source.call(
            "POST", "/pools/default/buckets/moved/scopes/_default/collections", {"name": "c"}
        )
        path = "/moved/docs/logo?collection=_default.c"
        source.call("PUT", f"{path}&flags=7&expires=4000000000", b"\x89PNG")
        source.call("PUT", "/moved/_xattrs/keg:0001", {"by": "ann"})
        login = ("mover", "hops and barley")
        source.call("PUT", "/_users/mover", {"password": login[1], "buckets": {"moved": "read"}})

        source.command("export", "--all", "--out", tmp_path / "in.gz")
        nodes[0].command("load", tmp_path / "in.gz")
        assert contents(nodes[1]) == contents(source)
        stock.assert_whole(nodes[2], "moved")

        full, rest = tmp_path / "full.gz", tmp_path / "rest.gz"
        nodes[1].command("export", "--all", "--out", full)
        nodes[0].store("moved", dict.fromkeys(KEYS, "later"))
        nodes[0].call("DELETE", "/moved/docs/k0")
        nodes[2].command("export", "--all", "--since", full, "--out", rest)
        target.command("load", full, rest)
        assert contents(target) == contents(nodes[0])
        stock.assert_whole(target, "moved")
        assert target.request("GET", path, login=login).body == b"\x89PNG"


def test_a_cluster_heeds_the_number_of_replicas_and_says_when_it_is_balanced(new_cluster):
    cluster = new_cluster()
    (node,) = cluster.grow(1)
    settings = {"name": "b", "replicaNumber": 1, "numVBuckets": 128, "rank": 1}
    created = node.request("POST", "/pools/default/buckets", settings)
    assert (created.status, created.headers["x-warning"]) == (202, "ignored settings: rank")
    cluster.settle()
    assert node.call("GET", "/pools/default")["balanced"]
