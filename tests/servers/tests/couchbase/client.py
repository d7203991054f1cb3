"""Drives the test server with the official Python client, which shares no code with the Rust one."""

import sys

try:
    from couchbase import exceptions as errors
except ImportError:
    sys.exit("no couchbase module: `pip install couchbase`, or set SCHEMA_PYTHON to a Python that has it")

from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.durability import DurabilityLevel, ServerDurability
from couchbase.n1ql import QueryScanConsistency
from couchbase.options import ClusterOptions, IncrementOptions, QueryOptions, SignedInt64

url, user, password = sys.argv[1:]


def connect(secret):
    return Cluster(url, ClusterOptions(PasswordAuthenticator(user, secret), enable_dns_srv=False))


def raises(error, call, *args, **options):
    try:
        call(*args, **options)
    except error:
        return
    sys.exit(f"{call.__name__} did not raise {error.__name__}")


raises(errors.AuthenticationException, connect, "wrong")
cluster = connect(password)
scope = cluster.bucket("fleet").scope("cdc")
rows = scope.collection("rows")
durable = ServerDurability(DurabilityLevel.MAJORITY)

# The caller has scripted this fault.
raises(errors.DurabilitySyncWriteAmbiguousException, rows.insert, "n1:a", {"v": 1}, durability=durable)
raises(errors.DocumentExistsException, rows.insert, "n1:a", {})
found = rows.get("n1:a")
assert found.content_as[dict] == {"v": 1}
rows.replace("n1:a", {"v": 2}, cas=found.cas, durability=durable)
raises(errors.CasMismatchException, rows.replace, "n1:a", {}, cas=found.cas)
raises(errors.CasMismatchException, rows.remove, "n1:a", cas=found.cas)
rows.remove("n1:b", cas=rows.upsert("n1:b", {}).cas)
raises(errors.DocumentNotFoundException, rows.get, "n1:b")
raises(errors.ValueTooLargeException, rows.upsert, "big", "x" * (20 << 20))

for expected in (5, 6):
    assert rows.binary().increment("n2:count", IncrementOptions(initial=SignedInt64(5))).content == expected

scope.query("CREATE PRIMARY INDEX IF NOT EXISTS ON `rows`").execute()
ids = scope.query(
    "SELECT RAW META(d).id FROM `rows` AS d"
    " WHERE META(d).id > $after AND META(d).id < $before ORDER BY META(d).id LIMIT $limit",
    QueryOptions(
        named_parameters={"after": "n1:", "before": "n1;", "limit": 10},
        scan_consistency=QueryScanConsistency.REQUEST_PLUS,
    ),
)
assert list(ids) == ["n1:a"]
cluster.close()
