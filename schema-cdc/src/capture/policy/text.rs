//! A policy as TOML.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use schema_core::{Error, Result};
use serde::Deserialize;
use toml::Spanned;

use super::name::Name;
use super::rules::{Policy, Unlisted};

const MAX_BYTES: usize = 1 << 20;
/// Each pattern is tried against every name.
const MAX_PATTERNS: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    ship: Vec<Spanned<String>>,
    #[serde(default)]
    exclude: Vec<Spanned<String>>,
    #[serde(default)]
    unlisted: Unlisted,
}

impl Policy {
    /// Reads a policy file of up to 1 MiB. An error names the line.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::open(path, error))?;
        parse(&bytes, &path.display())
    }
}

impl FromStr for Policy {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text.as_bytes(), &"the policy")
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&toml::to_string_pretty(self).map_err(|_| fmt::Error)?)
    }
}

fn parse(bytes: &[u8], origin: &dyn fmt::Display) -> Result<Policy> {
    let fault = |offset: usize, cause: &str| {
        let line = bytes[..offset.min(bytes.len())].split(|byte| *byte == b'\n').count();
        Error::Invalid(format!("{origin}, line {line}: {cause}"))
    };
    if bytes.len() > MAX_BYTES {
        return Err(fault(MAX_BYTES, "a policy may have 1 MiB at most; use patterns for its tables"));
    }
    let text = str::from_utf8(bytes)
        .map_err(|error| fault(error.valid_up_to(), "this is not UTF-8; save the file as UTF-8"))?;
    let Document { ship, exclude, unlisted } = toml::from_str(text)
        .map_err(|error| fault(error.span().map_or(0, |span| span.start), error.message()))?;
    // Each name with its offset.
    let names = |list: Vec<Spanned<String>>| -> Result<Vec<(Name, usize)>> {
        let name = |text: Spanned<String>| {
            let offset = text.span().start;
            Ok((Name::try_from(text.into_inner()).map_err(|cause| fault(offset, &cause))?, offset))
        };
        list.into_iter().map(name).collect()
    };
    let ship = names(ship)?;
    let exclude = names(exclude)?;
    let mut patterns = ship.iter().chain(&exclude).filter(|(name, _)| matches!(name, Name::Pattern(_)));
    if let Some((_, offset)) = patterns.nth(MAX_PATTERNS) {
        return Err(fault(*offset, &format!("a policy may have {MAX_PATTERNS} patterns at most")));
    }
    let set = |list: &[(Name, usize)]| list.iter().map(|(name, _)| name.clone()).collect();
    let policy = Policy { ship: set(&ship), exclude: set(&exclude), unlisted };
    if let Some((entry, excluded)) = policy.conflicts().next() {
        let offset = ship.iter().find(|(name, _)| name == entry).map_or(0, |(_, offset)| *offset);
        let cause = format!(
            "`{entry}` covers the excluded `{excluded}`, which would ship once it is renamed; \
             list the tables and columns to ship by name"
        );
        return Err(fault(offset, &cause));
    }
    Ok(policy)
}
