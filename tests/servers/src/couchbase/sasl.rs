//! Password checks: `PLAIN`, which clients use over TLS, and `SCRAM-SHA512` (RFC 5802) otherwise.

use std::num::NonZeroU32;

use aws_lc_rs::{digest, hmac, pbkdf2};
use base64::prelude::{BASE64_STANDARD as BASE64, Engine};

use super::{PASSWORD, USER};

pub(super) const MECHANISMS: &str = "SCRAM-SHA512 PLAIN";

// Nothing here is secret, so the salt and our half of the nonce are fixed, and the hashing is cheap.
const SALT: &[u8] = b"test server salt";
const NONCE: &str = "5e12f3a9";
const ROUNDS: NonZeroU32 = NonZeroU32::new(16).unwrap();

pub(super) fn plain(message: &[u8]) -> bool {
    message.split(|&byte| byte == 0).skip(1).eq([USER.as_bytes(), PASSWORD.as_bytes()])
}

/// An exchange that waits for the client's proof.
pub(super) struct Scram {
    client_first: String,
    pub challenge: String,
}

impl Scram {
    pub fn begin(message: &[u8]) -> Option<Self> {
        let client_first = str::from_utf8(message).ok()?.splitn(3, ',').nth(2)?;
        let nonce = attribute(client_first, "r=")?;
        let challenge = format!("r={nonce}{NONCE},s={},i={ROUNDS}", BASE64.encode(SALT));
        Some(Self { client_first: client_first.into(), challenge })
    }

    /// Returns the server's own proof if the client's is right.
    pub fn finish(self, message: &[u8]) -> Option<String> {
        let (client_final, proof) = str::from_utf8(message).ok()?.rsplit_once(",p=")?;
        let transcript = format!("{},{},{client_final}", self.client_first, self.challenge);
        let mut salted = [0; digest::SHA512_OUTPUT_LEN];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA512, ROUNDS, SALT, PASSWORD.as_bytes(), &mut salted);

        let client_key = sign(&salted, "Client Key");
        let signature = sign(digest::digest(&digest::SHA512, &client_key).as_ref(), &transcript);
        let expected: Vec<u8> = client_key.iter().zip(signature).map(|(key, mask)| key ^ mask).collect();
        let valid = attribute(&self.client_first, "n=")? == USER && BASE64.encode(expected) == proof;
        valid.then(|| format!("v={}", BASE64.encode(sign(&sign(&salted, "Server Key"), &transcript))))
    }
}

fn attribute<'a>(message: &'a str, prefix: &str) -> Option<&'a str> {
    message.split(',').find_map(|part| part.strip_prefix(prefix))
}

fn sign(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, key), text.as_bytes()).as_ref().into()
}
