//! Network addresses. Their bytes sort as the addresses do.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV4, SocketAddrV6};

use super::Ordered;
use super::scalars::key_part;
use super::stored_as::stored_as;
use crate::{Field, Shape};

#[derive(Field)]
#[schema(crate = crate)]
enum Family<A, B> {
    V4(A),
    V6(B),
}

#[derive(Field)]
#[schema(crate = crate)]
struct SocketV4 {
    ip: Ipv4Addr,
    port: u16,
}

#[derive(Field)]
#[schema(crate = crate)]
struct SocketV6 {
    ip: Ipv6Addr,
    port: u16,
    flowinfo: u32,
    scope_id: u32,
}

stored_as!(Ipv4Addr, [u8; 4], Shape::Fixed(4), |ip, to| ip.octets().encode(to), |octets| Ok(octets.into()));
stored_as!(Ipv6Addr, [u8; 16], Shape::Fixed(16), |ip, to| ip.octets().encode(to), |octets| Ok(octets.into()));
key_part!(Ipv4Addr, by_value);
key_part!(Ipv6Addr, by_value);

stored_as!(
    SocketAddrV4,
    SocketV4,
    SocketV4::shape()?,
    |socket, to| SocketV4 { ip: *socket.ip(), port: socket.port() }.encode(to),
    |SocketV4 { ip, port }| Ok(Self::new(ip, port))
);
stored_as!(
    SocketAddrV6,
    SocketV6,
    SocketV6::shape()?,
    |socket, to| {
        SocketV6 {
            ip: *socket.ip(),
            port: socket.port(),
            flowinfo: socket.flowinfo(),
            scope_id: socket.scope_id(),
        }
        .encode(to)
    },
    |SocketV6 { ip, port, flowinfo, scope_id }| Ok(Self::new(ip, port, flowinfo, scope_id))
);

macro_rules! of_either_family {
    ($ty:ty, $v4:ty, $v6:ty) => {
        stored_as!(
            $ty,
            Family<$v4, $v6>,
            <Family<$v4, $v6>>::shape()?,
            |address, to| match *address {
                Self::V4(address) => Family::<$v4, $v6>::V4(address).encode(to),
                Self::V6(address) => Family::<$v4, $v6>::V6(address).encode(to),
            },
            |address| match address {
                Family::V4(address) => Ok(Self::V4(address)),
                Family::V6(address) => Ok(Self::V6(address)),
            }
        );
    };
}

of_either_family!(IpAddr, Ipv4Addr, Ipv6Addr);
of_either_family!(SocketAddr, SocketAddrV4, SocketAddrV6);

key_part!(IpAddr, by_value);
key_part!(SocketAddr, by_value);
key_part!(SocketAddrV4, by_value);
key_part!(SocketAddrV6, by_value);
