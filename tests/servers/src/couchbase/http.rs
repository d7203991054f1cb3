//! One connection to the query service: as much HTTP/1.1 as the clients use.

use std::io::{self, BufRead, Read};

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use serde_json::json;

use super::faults::{Access, Fault};
use super::query::{self, Failure};
use super::{PASSWORD, Peer, Shared, USER};
use crate::lock;

struct Request {
    path: String,
    authorization: String,
    body: Vec<u8>,
}

pub(super) fn serve(shared: &Shared, mut peer: Peer) -> io::Result<()> {
    let credentials = format!("Basic {}", BASE64.encode(format!("{USER}:{PASSWORD}")));
    loop {
        let request = read(&mut peer.stream)?;
        let result = match request.path.as_str() {
            "/admin/ping" => Ok(Vec::new()),
            _ if !peer.certified && request.authorization != credentials => Err(Failure::UNAUTHORIZED),
            "/query/service" => {
                let fault = lock(&shared.faults).draw(Access::Read);
                match fault {
                    None => query::run(&mut lock(&shared.store), &request.body),
                    Some(Fault::TemporaryFailure) => Err(Failure::UNAVAILABLE),
                    Some(Fault::NoAnswerLost | Fault::NoAnswerApplied) => continue,
                    Some(_) => return Ok(()),
                }
            }
            _ => Err(Failure::NO_SUCH_PATH),
        };
        // Written by hand because streaming parsers expect the server's order of fields.
        let (status, body) = match result {
            Ok(rows) => (200, format!(r#"{{"requestID":"0","results":{},"status":"success"}}"#, json!(rows))),
            Err(Failure { status, code, message }) => {
                let errors = json!([{ "code": code, "msg": message }]);
                (status, format!(r#"{{"requestID":"0","errors":{errors},"status":"fatal"}}"#))
            }
        };
        let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
        peer.send(format!("HTTP/1.1 {status} Done\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    }
}

fn read(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut lines = stream.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let path = first.split(' ').nth(1).ok_or(io::ErrorKind::InvalidData)?.into();
    let (mut request, mut length) = (Request { path, authorization: String::new(), body: Vec::new() }, 0);
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(':') else { break };
        match name.to_ascii_lowercase().as_str() {
            "authorization" => request.authorization = value.trim().into(),
            "content-length" => length = value.trim().parse().map_err(io::Error::other)?,
            _ => {}
        }
    }
    stream.take(length).read_to_end(&mut request.body)?;
    Ok(request)
}
