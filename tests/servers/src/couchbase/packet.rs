//! The memcached binary framing: a 24-byte header, then framing extras, extras, key and value.

use std::io::{self, Read};

use super::store::Durability;

const REQUEST: u8 = 0x80;
const FRAMED_REQUEST: u8 = 0x08;
const RESPONSE: u8 = 0x81;
/// Well above the value limit, so that an oversized value is answered rather than cut off.
const MAX_BODY: usize = 64 << 20;

pub(super) mod opcode {
    pub const GET: u8 = 0x00;
    pub const SET: u8 = 0x01;
    pub const ADD: u8 = 0x02;
    pub const REPLACE: u8 = 0x03;
    pub const DELETE: u8 = 0x04;
    pub const INCREMENT: u8 = 0x05;
    pub const DECREMENT: u8 = 0x06;
    pub const NOOP: u8 = 0x0a;
    pub const APPEND: u8 = 0x0e;
    pub const PREPEND: u8 = 0x0f;
    pub const HELLO: u8 = 0x1f;
    pub const SASL_LIST: u8 = 0x20;
    pub const SASL_AUTH: u8 = 0x21;
    pub const SASL_STEP: u8 = 0x22;
    pub const SELECT_BUCKET: u8 = 0x89;
    pub const GET_CLUSTER_CONFIG: u8 = 0xb5;
    pub const GET_COLLECTION_ID: u8 = 0xbb;
    pub const GET_ERROR_MAP: u8 = 0xfe;
}

#[derive(Clone, Copy, Default)]
pub(super) enum Status {
    #[default]
    Success = 0x00,
    NotFound = 0x01,
    Exists = 0x02,
    TooBig = 0x03,
    Invalid = 0x04,
    NotStored = 0x05,
    NotANumber = 0x06,
    NoBucket = 0x08,
    AuthError = 0x20,
    AuthContinue = 0x21,
    NoAccess = 0x24,
    UnknownCommand = 0x81,
    TemporaryFailure = 0x86,
    UnknownCollection = 0x88,
    UnknownScope = 0x8c,
    Ambiguous = 0xa3,
}

pub(super) struct Request {
    pub opcode: u8,
    pub cas: u64,
    pub durability: Option<Durability>,
    pub extras: Vec<u8>,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    opaque: [u8; 4],
}

impl Request {
    pub fn read(stream: &mut impl Read) -> io::Result<Self> {
        let [magic, opcode, high, low, extras_len, ..]: [u8; 8] = array(stream)?;
        let body_len = u32::from_be_bytes(array(stream)?) as usize;
        let opaque = array(stream)?;
        let cas = u64::from_be_bytes(array(stream)?);
        let (frames_len, key_len) = match magic {
            REQUEST => (0, usize::from(u16::from_be_bytes([high, low]))),
            FRAMED_REQUEST => (usize::from(high), usize::from(low)),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        let value_len = body_len.checked_sub(frames_len + usize::from(extras_len) + key_len);
        let value_len = value_len.filter(|&len| len <= MAX_BODY).ok_or(io::ErrorKind::InvalidData)?;
        let mut take = |len| {
            let mut bytes = vec![0; len];
            stream.read_exact(&mut bytes).map(|()| bytes)
        };
        let durability = durability(&take(frames_len)?)?;
        let (extras, key, value) = (take(extras_len.into())?, take(key_len)?, take(value_len)?);
        Ok(Self { opcode, cas, durability, extras, key, value, opaque })
    }

    /// The `N` bytes of the extras that start at `offset`.
    pub fn extra<const N: usize>(&self, offset: usize) -> Result<[u8; N], Status> {
        self.extras.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Status::Invalid)
    }
}

fn array<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}

/// Each frame opens with its id and its length, four bits each. Durability is frame 1.
fn durability(mut frames: &[u8]) -> io::Result<Option<Durability>> {
    while let [head, rest @ ..] = frames {
        let (data, rest) = rest.split_at_checked((head & 0x0f).into()).ok_or(io::ErrorKind::InvalidData)?;
        match (head >> 4, data.first()) {
            (1, Some(1)) => return Ok(Some(Durability::Majority)),
            (1, Some(2)) => return Ok(Some(Durability::MajorityAndPersistActive)),
            (1, Some(3)) => return Ok(Some(Durability::PersistToMajority)),
            _ => frames = rest,
        }
    }
    Ok(None)
}

#[derive(Default)]
pub(super) struct Response {
    pub status: Status,
    pub cas: u64,
    pub extras: Vec<u8>,
    pub value: Vec<u8>,
}

impl Response {
    pub fn value(value: impl Into<Vec<u8>>) -> Self {
        Self { value: value.into(), ..Self::default() }
    }

    pub fn encode(&self, request: &Request) -> Vec<u8> {
        let extras_len = u8::try_from(self.extras.len()).expect("extras are short");
        let body_len = u32::try_from(self.extras.len() + self.value.len()).expect("values are limited");
        [
            &[RESPONSE, request.opcode, 0, 0, extras_len, 0][..],
            &(self.status as u16).to_be_bytes(),
            &body_len.to_be_bytes(),
            &request.opaque,
            &self.cas.to_be_bytes(),
            &self.extras,
            &self.value,
        ]
        .concat()
    }
}

impl From<Status> for Response {
    fn from(status: Status) -> Self {
        Self { status, ..Self::default() }
    }
}
