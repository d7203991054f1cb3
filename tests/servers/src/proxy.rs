//! A TCP proxy that stands in for a bad network.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, thread};

use crate::listener::{self, Listener};

/// Forwards a free loopback port to another loopback port.
pub struct Proxy {
    listener: Listener,
    silences: Arc<AtomicUsize>,
}

impl Proxy {
    /// Starts forwarding to `127.0.0.1:port`.
    pub fn start(port: u16) -> io::Result<Self> {
        let silences = Arc::new(AtomicUsize::new(0));
        let count = silences.clone();
        let listener = Listener::spawn(listener::bind()?, move |client| {
            let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
            server.set_nodelay(true)?;
            let earlier = count.load(Ordering::SeqCst);
            let is_silent = || count.load(Ordering::SeqCst) != earlier;
            thread::scope(|scope| {
                scope.spawn(|| pump(client, &server, is_silent));
                pump(&server, client, is_silent);
            });
            Ok(())
        });
        listener.map(|listener| Self { listener, silences })
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.listener.address()
    }

    /// Closes every open connection, on both sides.
    pub fn cut(&self) {
        self.listener.cut();
    }

    /// Makes every open connection lose all that is sent, its closing included. New ones work.
    pub fn silence(&self) {
        self.silences.fetch_add(1, Ordering::SeqCst);
    }

    /// Closes new connections as they arrive. Open ones carry on.
    pub fn refuse(&self) {
        self.listener.set_refusing(true);
    }

    /// Undoes [`refuse`](Self::refuse).
    pub fn allow(&self) {
        self.listener.set_refusing(false);
    }
}

/// The end of one direction ends both: neither protocol under test uses half-closed connections.
fn pump(mut from: &TcpStream, mut to: &TcpStream, is_silent: impl Fn() -> bool) {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = from.read(&mut buffer)
        && (is_silent() || to.write_all(&buffer[..count]).is_ok())
    {}
    if is_silent() {
        return;
    }
    let _ = from.shutdown(Shutdown::Both);
    let _ = to.shutdown(Shutdown::Both);
}
