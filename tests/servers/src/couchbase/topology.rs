//! The cluster map that clients route by.

use serde_json::{Value, json};

const VBUCKETS: usize = 64;

pub(super) struct Topology {
    pub kv_port: u16,
    pub http_port: u16,
}

impl Topology {
    pub fn config(&self, bucket: Option<&str>) -> Value {
        let (kv, http) = (self.kv_port, self.http_port);
        // Clients expect the plain ports even under TLS, and use only one set.
        let services =
            json!({ "kv": kv, "kvSSL": kv, "mgmt": http, "mgmtSSL": http, "n1ql": http, "n1qlSSL": http });
        let mut config = json!({
            "rev": 1,
            "revEpoch": 1,
            "nodesExt": [{ "hostname": "127.0.0.1", "thisNode": true, "services": services }],
            "clusterCapabilitiesVer": [1, 0],
            "clusterCapabilities": {},
        });
        if let Some(bucket) = bucket {
            config["name"] = json!(bucket);
            config["uuid"] = json!("0123456789abcdef0123456789abcdef");
            config["nodeLocator"] = json!("vbucket");
            config["collectionsManifestUid"] = json!("1");
            config["bucketCapabilities"] = json!(["collections", "durableWrite", "cccp", "nodesExt"]);
            config["nodes"] = json!([{ "hostname": format!("127.0.0.1:{http}"), "ports": { "direct": kv } }]);
            config["vBucketServerMap"] = json!({
                "hashAlgorithm": "CRC",
                "numReplicas": 0,
                "serverList": [format!("127.0.0.1:{kv}")],
                "vBucketMap": vec![[0]; VBUCKETS],
            });
        }
        config
    }
}
