//! What the clients of servers share: a URL with its secrets kept apart, and a runtime.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::Url;

use crate::{Failure, Outcome};

/// Where a server is and how to log in. It prints without its password.
#[derive(Clone)]
pub(crate) struct Remote {
    url: Url,
    password: Option<String>,
}

/// The PEM files that a URL names.
#[derive(Default)]
pub(crate) struct TlsFiles {
    pub ca: Option<Vec<u8>>,
    /// A client certificate and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

const TLS_OPTIONS: [&str; 3] = ["ca_file", "cert_file", "key_file"];

impl Remote {
    /// The password is the URL's own, or else in its `password_file`, or else in the variable `password_variable`.
    pub(crate) fn parse(text: &str, password_variable: &str, own_options: &[&str]) -> Outcome<Self> {
        // No message repeats the URL, which may have a password where none was expected.
        let mut url = Url::parse(text)
            .map_err(|error| Failure::fatal(format_args!("the URL is not valid: {error}")))?;
        if url[url::Position::BeforePath..].contains('@') || url.fragment().is_some() {
            return Err(Failure::fatal(
                "the URL has `@` or `#` after its host; percent-encode such characters, and any in the password",
            ));
        }
        if url.host_str().is_none_or(str::is_empty) {
            return Err(Failure::fatal("the URL names no host"));
        }
        let known = [own_options, &TLS_OPTIONS, &["password_file"]].concat();
        if url.query_pairs().any(|(name, _)| !known.contains(&&*name)) {
            return Err(Failure::fatal(format_args!(
                "the URL has an unknown option; the options are: {}",
                known.join(", ")
            )));
        }
        let inline = url.password().map(decode);
        let _ = url.set_password(None);
        let mut remote = Self { url, password: inline };
        if !remote.is_tls() && TLS_OPTIONS.iter().any(|name| remote.option(name).is_some()) {
            let scheme = remote.url.scheme();
            return Err(Failure::fatal(format_args!(
                "the URL names certificates, but `{scheme}://` has no TLS; use `{scheme}s://`"
            )));
        }
        if remote.password.is_none() {
            let first_line = |text: String| {
                let line = text.lines().next().map(str::to_owned);
                line.ok_or_else(|| Failure::fatal("`password_file` is empty"))
            };
            let filed = remote.file("password_file")?.map(first_line).transpose()?;
            remote.password =
                filed.or_else(|| std::env::var(password_variable).ok().filter(|text| !text.is_empty()));
        }
        Ok(remote)
    }

    pub(crate) fn is_tls(&self) -> bool {
        self.url.scheme().ends_with('s')
    }

    pub(crate) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(crate) fn port(&self) -> Option<u16> {
        self.url.port()
    }

    pub(crate) fn user(&self) -> Option<String> {
        Some(decode(self.url.username())).filter(|user| !user.is_empty())
    }

    pub(crate) fn password(&self) -> Option<&str> {
        self.password.as_deref()
    }

    /// The parts of the path that are not empty.
    pub(crate) fn path(&self) -> Vec<String> {
        self.url.path().split('/').filter(|part| !part.is_empty()).map(decode).collect()
    }

    pub(crate) fn options(&self, name: &str) -> Vec<String> {
        self.url
            .query_pairs()
            .filter(|(found, _)| found == name)
            .map(|(_, value)| value.into_owned())
            .collect()
    }

    pub(crate) fn option(&self, name: &str) -> Option<String> {
        self.options(name).pop()
    }

    pub(crate) fn tls_files(&self) -> Outcome<TlsFiles> {
        let identity = match (self.pem("cert_file")?, self.pem("key_file")?) {
            (Some(certificate), Some(key)) => Some((certificate, key)),
            (None, None) => None,
            _ => return Err(Failure::fatal("a client certificate needs both `cert_file` and `key_file`")),
        };
        Ok(TlsFiles { ca: self.pem("ca_file")?, identity })
    }

    fn pem(&self, option: &str) -> Outcome<Option<Vec<u8>>> {
        match self.file(option)? {
            Some(text) if !text.contains("-----BEGIN ") => {
                Err(Failure::fatal(format_args!("`{option}` is not in PEM form; convert it with `openssl`")))
            }
            text => Ok(text.map(String::into_bytes)),
        }
    }

    fn file(&self, option: &str) -> Outcome<Option<String>> {
        let read = |path: String| {
            std::fs::read(&path)
                .map(|bytes| tidy(&bytes))
                .map_err(|error| Failure::fatal(format_args!("cannot read `{option}` {path}: {error}")))
        };
        self.option(option).map(read).transpose()
    }
}

/// The worker keeps heartbeats and leases going while the caller's thread reads a log or writes a sink.
pub(crate) fn runtime() -> Outcome<tokio::runtime::Runtime> {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.map_err(Failure::transient)
}

/// A file's lines without what editors and shells add: UTF-16, a byte-order mark, outer spaces, empty lines.
fn tidy(bytes: &[u8]) -> String {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    let lines = text.split(['\n', '\r', '\u{feff}']).map(str::trim).filter(|line| !line.is_empty());
    lines.flat_map(|line| [line, "\n"]).collect()
}

fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The URL without its password and options.
impl fmt::Display for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.url[..url::Position::AfterPath])
    }
}

impl fmt::Debug for Remote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
