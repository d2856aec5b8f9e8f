//! The units that forward the stock port. They keep two rules by themselves, so that no daemon ever finds it taken:
//!
//! - It is taken only once the API server is seen listening at the address and port that they were written for.
//! - It is released whenever the API server's service ends, just as an API server on that port would release it.
//!
//! No unit depends on another, and the drop-in's commands may fail, so none of this can fail a daemon or a boot.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use crate::host::services::Service;
use crate::node::stock_port::{PROXY, SOCKET, WAITER, drop_in, runtime_drop_in, unit_file};

const HEADER: &str = "# Written by nodehooks while the API server's port is moved. `hook repair` overwrites any edit.";

pub struct Forwarding {
    pub stock_port: u16,
    /// Where the API server listens.
    pub listener: SocketAddr,
    pub apiserver: Service,
    pub program: &'static str,
}

impl Forwarding {
    pub fn files(&self) -> Vec<(PathBuf, String)> {
        vec![
            (unit_file(WAITER), self.waiter()),
            (unit_file(SOCKET), self.socket()),
            (unit_file(PROXY), self.proxy()),
            (drop_in(&self.apiserver), self.drop_in()),
        ]
    }

    fn drop_in(&self) -> String {
        let copy = runtime_drop_in(&self.apiserver);
        let copy = copy.display();
        format!(
            "{HEADER}
[Service]
ExecStartPost=-/usr/bin/env systemctl --no-block start {WAITER}
ExecStopPost=-/usr/bin/env systemctl stop {WAITER}
ExecStopPost=-/usr/bin/env systemctl stop {SOCKET} {PROXY}
ExecStopPost=-/usr/bin/env rm -f {copy}
"
        )
    }

    fn waiter(&self) -> String {
        let original = drop_in(&self.apiserver);
        let original = original.display();
        let copy = runtime_drop_in(&self.apiserver);
        let copy = copy.display();
        let listening = listening_row(self.listener);
        let listener = self.listener;
        format!(
            "{HEADER}
[Unit]
Description=Take the stock port once the API server listens on {listener}

[Service]
RemainAfterExit=yes
# The copy releases the port even if these files are deleted before the API server stops.
ExecStart=/bin/sh -c 'until grep -Eqs \"{listening}\" /proc/net/tcp6 /proc/net/tcp; do sleep 1; done; \
install -D -m 644 {original} {copy} && systemctl start {SOCKET}'
# It starts as often as the API server does.
StartLimitInterval=0
"
        )
    }

    fn socket(&self) -> String {
        let address = self.listener.ip();
        // For either unspecified address the API server listens on both families.
        let listen = if address.is_unspecified() {
            format!("{}\nBindIPv6Only=both", self.stock_port)
        } else {
            SocketAddr::new(address, self.stock_port).to_string()
        };
        format!(
            "{HEADER}
[Unit]
Description=The API server's stock port

[Socket]
ListenStream={listen}
NoDelay=yes
"
        )
    }

    fn proxy(&self) -> String {
        let program = self.program;
        let mut address = self.listener.ip();
        if address.is_unspecified() {
            address = Ipv4Addr::LOCALHOST.into();
        }
        // The program splits at the last colon, and takes no brackets.
        let target = format!("{address}:{}", self.listener.port());
        format!(
            "{HEADER}
[Unit]
Description=Forward the stock port to the API server

[Service]
# Before systemd 233 the limit is fixed, at 256 connections.
ExecStart=/bin/sh -c '{program} --help | grep -q connections-max && \
exec {program} --connections-max=8000 {target}; exec {program} {target}'
User=nobody
LimitNOFILE=65536
StartLimitInterval=0
"
        )
    }
}

/// A pattern for the listener's row in `/proc/net/tcp` or `tcp6`.
fn listening_row(listener: SocketAddr) -> String {
    let octets = match listener.ip() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let address: String = if listener.ip().is_unspecified() {
        "0+".into()
    } else {
        let (words, _) = octets.as_chunks();
        let hexadecimal = |word: &[u8; 4]| format!("{:08X}", u32::from_ne_bytes(*word));
        words.iter().map(hexadecimal).collect()
    };
    format!(" {address}:{:04X} 0+:0000 0A ", listener.port())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_endian = "little")]
    fn a_listener_is_spelt_as_the_kernel_lists_it() {
        for (listener, row) in [
            ("0.0.0.0:2040", " 0+:07F8 0+:0000 0A "),
            ("[::]:443", " 0+:01BB 0+:0000 0A "),
            ("127.0.0.1:2040", " 0100007F:07F8 0+:0000 0A "),
            (
                "[fd77::11]:2040",
                " 000077FD000000000000000011000000:07F8 0+:0000 0A ",
            ),
        ] {
            assert_eq!(listening_row(listener.parse().unwrap()), row);
        }
    }
}
