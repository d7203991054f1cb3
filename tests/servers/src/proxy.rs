//! A TCP proxy that stands in for a bad network.

use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::{io, thread};

use crate::listener::{self, Listener};

/// Forwards a free loopback port to another loopback port.
pub struct Proxy(Listener);

impl Proxy {
    /// Starts forwarding to `127.0.0.1:port`.
    pub fn start(port: u16) -> io::Result<Self> {
        let listener = Listener::spawn(listener::bind()?, move |client| {
            let server = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
            server.set_nodelay(true)?;
            thread::scope(|scope| {
                scope.spawn(|| pump(client, &server));
                pump(&server, client);
            });
            Ok(())
        });
        listener.map(Self)
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.0.address()
    }

    /// Closes every open connection, on both sides.
    pub fn cut(&self) {
        self.0.cut();
    }

    /// Closes new connections as they arrive. Open ones carry on.
    pub fn refuse(&self) {
        self.0.set_refusing(true);
    }

    /// Undoes [`refuse`](Self::refuse).
    pub fn allow(&self) {
        self.0.set_refusing(false);
    }
}

/// The end of one direction ends both: neither protocol under test uses half-closed connections.
fn pump(mut from: &TcpStream, mut to: &TcpStream) {
    let _ = io::copy(&mut from, &mut to);
    let _ = from.shutdown(Shutdown::Both);
    let _ = to.shutdown(Shutdown::Both);
}
