//! One key-value connection: bootstrap, then document operations with their faults.

use std::io;
use std::time::Duration;

use super::faults::{Access, Fault};
use super::packet::{Request, Response, Status, opcode};
use super::sasl::{self, Scram};
use super::store::Keyspace;
use super::{Peer, Shared, operations};
use crate::lock;

/// Extended errors, bucket selection, JSON, framing extras, durable writes and collections.
/// Compression is left out so that stored values can be inspected as they are.
const FEATURES: [u16; 6] = [0x07, 0x08, 0x0b, 0x10, 0x11, 0x12];
const MANIFEST_REVISION: u64 = 1;

struct Connection<'a> {
    shared: &'a Shared,
    authenticated: bool,
    scram: Option<Scram>,
    bucket: Option<String>,
}

pub(super) fn serve(shared: &Shared, mut peer: Peer) -> io::Result<()> {
    let mut connection = Connection { shared, authenticated: peer.certified, scram: None, bucket: None };
    loop {
        let request = Request::read(&mut peer.stream)?;
        wait_while_held(shared, &request);
        let fault = access(&request).and_then(|access| lock(&shared.faults).draw(access));
        let result = match fault {
            Some(Fault::TemporaryFailure) => Err(Status::TemporaryFailure),
            Some(Fault::AmbiguousLost) => Err(Status::Ambiguous),
            Some(Fault::DropBefore) => return Ok(()),
            Some(Fault::NoAnswerLost) => continue,
            _ => connection.answer(&request),
        };
        let result = match fault {
            Some(Fault::AmbiguousApplied) => result.and(Err(Status::Ambiguous)),
            Some(Fault::DropAfter) => return Ok(()),
            Some(Fault::NoAnswerApplied) => continue,
            _ => result,
        };
        peer.send(&result.unwrap_or_else(Response::from).encode(&request))?;
    }
}

fn wait_while_held(shared: &Shared, request: &Request) {
    let is_held =
        || lock(&shared.faults).held.as_ref().is_some_and(|id| request.key.ends_with(id.as_bytes()));
    if access(request).is_some_and(|access| access != Access::Read) && is_held() {
        lock(&shared.faults).writes_held += 1;
        while is_held() {
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

/// How the request touches a document, if it does.
fn access(request: &Request) -> Option<Access> {
    use opcode::{ADD, APPEND, DECREMENT, DELETE, GET, INCREMENT, PREPEND, REPLACE, SET};
    match request.opcode {
        GET => Some(Access::Read),
        SET | ADD | REPLACE | DELETE | INCREMENT | DECREMENT | APPEND | PREPEND => {
            Some(if request.durability.is_some() { Access::DurableWrite } else { Access::Write })
        }
        _ => None,
    }
}

impl Connection<'_> {
    fn answer(&mut self, request: &Request) -> Result<Response, Status> {
        match request.opcode {
            opcode::HELLO => {
                let asked = request.value.as_chunks().0.iter().copied();
                let agreed = asked.filter(|&feature| FEATURES.contains(&u16::from_be_bytes(feature)));
                Ok(Response::value(agreed.flatten().collect::<Vec<_>>()))
            }
            opcode::NOOP => Ok(Response::default()),
            opcode::GET_ERROR_MAP => Ok(Response::value(r#"{"version":2,"revision":1,"errors":{}}"#)),
            opcode::SASL_LIST => Ok(Response::value(sasl::MECHANISMS)),
            opcode::SASL_AUTH | opcode::SASL_STEP => self.authenticate(request).ok_or(Status::AuthError),
            _ if !self.authenticated => Err(Status::NoAccess),
            opcode::SELECT_BUCKET => {
                let bucket = String::from_utf8_lossy(&request.key);
                if !lock(&self.shared.store).has_scope(&bucket, "_default") {
                    return Err(Status::NoAccess);
                }
                self.bucket = Some(bucket.into());
                Ok(Response::default())
            }
            opcode::GET_CLUSTER_CONFIG => {
                Ok(Response::value(self.shared.topology.config(self.bucket.as_deref()).to_string()))
            }
            opcode::GET_COLLECTION_ID => self.collection_id(request),
            _ if access(request).is_some() => {
                operations::apply(&mut lock(&self.shared.store), self.bucket()?, request)
            }
            _ => Err(Status::UnknownCommand),
        }
    }

    fn bucket(&self) -> Result<&str, Status> {
        self.bucket.as_deref().ok_or(Status::NoBucket)
    }

    fn authenticate(&mut self, request: &Request) -> Option<Response> {
        self.authenticated = false;
        let proof = match (request.opcode, &request.key[..]) {
            (opcode::SASL_AUTH, b"PLAIN") => sasl::plain(&request.value).then(String::new)?,
            (opcode::SASL_AUTH, b"SCRAM-SHA512") => {
                let challenge = self.scram.insert(Scram::begin(&request.value)?).challenge.clone();
                return Some(Response { status: Status::AuthContinue, ..Response::value(challenge) });
            }
            (opcode::SASL_STEP, _) => self.scram.take()?.finish(&request.value)?,
            _ => return None,
        };
        self.authenticated = true;
        Some(Response::value(proof))
    }

    fn collection_id(&self, request: &Request) -> Result<Response, Status> {
        let path =
            String::from_utf8_lossy(if request.key.is_empty() { &request.value } else { &request.key });
        let names = <[&str; 2]>::from(path.split_once('.').ok_or(Status::Invalid)?);
        let [scope, collection] = names.map(|name| if name.is_empty() { "_default" } else { name });
        let (bucket, mut store) = (self.bucket()?, lock(&self.shared.store));
        if !store.has_scope(bucket, scope) {
            return Err(Status::UnknownScope);
        }
        let id = store.named(&Keyspace::new(bucket, scope, collection)).ok_or(Status::UnknownCollection)?.id;
        let extras = [&MANIFEST_REVISION.to_be_bytes()[..], &id.to_be_bytes()].concat();
        Ok(Response { extras, ..Response::default() })
    }
}
