"""Prints the live rows of node `n` as the official Python client reads them, then spoils one by hand."""

import json
import sys

from couchbase.auth import PasswordAuthenticator
from couchbase.cluster import Cluster
from couchbase.n1ql import QueryScanConsistency
from couchbase.options import ClusterOptions, QueryOptions

url, user, password = sys.argv[1:]
cluster = Cluster(url, ClusterOptions(PasswordAuthenticator(user, password), enable_dns_srv=False))
scope = cluster.bucket("fleet").scope("cdc")
rows = scope.collection("rows")
ids = scope.query(
    "SELECT RAW META(d).id FROM `rows` AS d"
    " WHERE META(d).id > $after AND META(d).id < $before ORDER BY META(d).id LIMIT $limit",
    QueryOptions(
        named_parameters={"after": "row/n/", "before": "row/n0", "limit": 100},
        scan_consistency=QueryScanConsistency.REQUEST_PLUS,
    ),
)
documents = [rows.get(id).content_as[dict] for id in ids]
print(json.dumps([document["data"] for document in documents if document["kind"] == "row"]))

documents[0]["data"]["name"] = "edited"
rows.upsert("row/n/items/1", documents[0])
rows.upsert("row/n/items/99", ["not", "a", "row"])
cluster.close()
