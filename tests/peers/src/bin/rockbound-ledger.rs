//! A program that keeps a ledger with rockbound, for the adoption test.
//!
//! `rockbound-ledger FOLDER` obeys each line of its input, and then prints every row in the same form:
//! `event VERSION INDEX TEXT` or `balance OWNER AMOUNT`.

use anyhow::{Context, Result, bail};
use rockbound::schema::{self, KeyDecoder, KeyEncoder, ValueCodec};
use rockbound::{DB, RocksdbConfig, define_schema, gen_rocksdb_options, rocksdb};

define_schema!(Events, (u64, u32), Vec<u8>, "event");
define_schema!(Balances, String, u64, "balance");

impl KeyEncoder<Events> for (u64, u32) {
    fn encode_key(&self) -> schema::Result<Vec<u8>> {
        Ok([&self.0.to_be_bytes()[..], &self.1.to_be_bytes()].concat())
    }
}

impl KeyDecoder<Events> for (u64, u32) {
    fn decode_key(bytes: &[u8]) -> schema::Result<Self> {
        let (version, index) = bytes.split_first_chunk().context("the key is short")?;
        Ok((u64::from_be_bytes(*version), u32::from_be_bytes(index.try_into().context("the key's length")?)))
    }
}

impl ValueCodec<Events> for Vec<u8> {
    fn encode_value(&self) -> schema::Result<Vec<u8>> {
        Ok(self.clone())
    }

    fn decode_value(bytes: &[u8]) -> schema::Result<Self> {
        Ok(bytes.to_vec())
    }
}

impl KeyEncoder<Balances> for String {
    fn encode_key(&self) -> schema::Result<Vec<u8>> {
        Ok(self.as_bytes().to_vec())
    }
}

impl KeyDecoder<Balances> for String {
    fn decode_key(bytes: &[u8]) -> schema::Result<Self> {
        Ok(Self::from_utf8(bytes.to_vec()).context("the owner")?)
    }
}

impl ValueCodec<Balances> for u64 {
    fn encode_value(&self) -> schema::Result<Vec<u8>> {
        Ok(self.to_le_bytes().to_vec())
    }

    fn decode_value(bytes: &[u8]) -> schema::Result<Self> {
        Ok(Self::from_le_bytes(bytes.try_into().context("the amount")?))
    }
}

fn main() -> Result<()> {
    let path = std::env::args_os().nth(1).context("usage: rockbound-ledger FOLDER")?;
    let options = gen_rocksdb_options(&RocksdbConfig::default(), false);
    // RocksDB opens for writing only with every family named, and adoption adds one.
    let families = rocksdb::DB::list_cf(&options, &path)
        .unwrap_or_else(|_| ["default", "event", "balance"].map(String::from).into());
    let db = DB::open(&path, "ledger", families, &options, 1 << 20)?;
    for line in std::io::stdin().lines() {
        match line?.splitn(4, ' ').collect::<Vec<_>>()[..] {
            ["event", version, index, text] => {
                db.put::<Events>(
                    &(version.parse::<u64>()?, index.parse::<u32>()?),
                    &text.as_bytes().to_vec(),
                )?;
            }
            ["balance", owner, amount] => db.put::<Balances>(&owner.to_owned(), &amount.parse::<u64>()?)?,
            ["flush", family] => db.flush_cf(family)?,
            ref other => bail!("cannot obey {other:?}"),
        }
    }
    for row in db.iter::<Events>()? {
        let ((version, index), text) = row?.into_tuple();
        println!("event {version} {index} {}", String::from_utf8(text)?);
    }
    for row in db.iter::<Balances>()? {
        let (owner, amount) = row?.into_tuple();
        println!("balance {owner} {amount}");
    }
    Ok(())
}
