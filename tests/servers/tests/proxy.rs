use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use schema_test_servers::proxy::Proxy;

use crate::Result;

fn echoes(mut stream: &TcpStream) -> bool {
    let mut answer = [0; 4];
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    match stream.write_all(b"ping").and_then(|()| stream.read_exact(&mut answer)) {
        Ok(()) => assert_eq!(&answer, b"ping"),
        Err(error) => assert_ne!(error.kind(), io::ErrorKind::WouldBlock, "neither answered nor closed"),
    }
    &answer == b"ping"
}

#[test]
fn cuts_refuses_and_allows() -> Result {
    let echo = TcpListener::bind("127.0.0.1:0")?;
    let proxy = Proxy::start(echo.local_addr()?.port())?;
    thread::spawn(move || {
        for stream in echo.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });

    let first = TcpStream::connect(proxy.address())?;
    assert!(echoes(&first));
    proxy.refuse();
    assert!(!echoes(&TcpStream::connect(proxy.address())?));
    assert!(echoes(&first));
    proxy.cut();
    assert!(!echoes(&first));
    proxy.allow();
    let second = TcpStream::connect(proxy.address())?;
    assert!(echoes(&second));
    drop(proxy);
    assert!(!echoes(&second));
    Ok(())
}
