//! A loopback accept loop, one thread per connection, whose connections can be cut.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crate::lock;

#[derive(Default)]
struct Gate {
    open: HashMap<usize, Arc<TcpStream>>,
    refusing: bool,
    stopped: bool,
}

pub(crate) struct Listener {
    address: SocketAddr,
    gate: Arc<Mutex<Gate>>,
    acceptor: Option<JoinHandle<()>>,
}

pub(crate) fn bind() -> io::Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
}

impl Listener {
    pub fn spawn(
        socket: TcpListener,
        serve: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let gate = Arc::new(Mutex::new(Gate::default()));
        let (shared, serve) = (Arc::clone(&gate), Arc::new(serve));
        let acceptor = thread::spawn(move || {
            for (id, stream) in socket.incoming().enumerate() {
                let mut gate = lock(&shared);
                if gate.stopped {
                    return;
                }
                let (Ok(stream), false) = (stream.map(Arc::new), gate.refusing) else { continue };
                gate.open.insert(id, Arc::clone(&stream));
                let (shared, serve) = (Arc::clone(&shared), Arc::clone(&serve));
                thread::spawn(move || {
                    // A broken connection is routine here, and the client reports it.
                    let _ = stream.set_nodelay(true).and_then(|()| serve(&stream));
                    lock(&shared).open.remove(&id);
                });
            }
        });
        Ok(Self { address, gate, acceptor: Some(acceptor) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn cut(&self) {
        for (_, stream) in lock(&self.gate).open.drain() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    /// New connections are closed at once. Unbinding instead would let another process take the port.
    pub fn set_refusing(&self, refusing: bool) {
        lock(&self.gate).refusing = refusing;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.gate).stopped = true;
        self.cut();
        // Only a connection wakes a blocked `accept`.
        if let (Ok(_), Some(acceptor)) = (TcpStream::connect(self.address), self.acceptor.take()) {
            let _ = acceptor.join();
        }
    }
}
