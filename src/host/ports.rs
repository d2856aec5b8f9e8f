//! Who listens on this machine's TCP ports, from `/proc`.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

const LISTENING: &str = "0A";

#[derive(Debug, PartialEq)]
pub struct OpenPort {
    pub at: SocketAddr,
    inode: u64,
}

pub struct PortHolder {
    pub pid: u32,
    /// The kernel cuts it to 15 bytes.
    pub name: String,
    pub control_groups: String,
}

pub fn open() -> Vec<OpenPort> {
    let mut open = Vec::new();
    for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
        let rows = fs_err::read_to_string(table).unwrap_or_default();
        open.extend(rows.lines().filter_map(OpenPort::parse));
    }
    open
}

impl OpenPort {
    fn parse(row: &str) -> Option<Self> {
        let cells: Vec<&str> = row.split_whitespace().collect();
        if *cells.get(3)? != LISTENING {
            return None;
        }
        let (digits, port) = cells[1].split_once(':')?;
        let mut bytes = Vec::new();
        for start in (0..digits.len()).step_by(8) {
            let word = u32::from_str_radix(digits.get(start..start + 8)?, 16).ok()?;
            bytes.extend(word.to_ne_bytes());
        }
        let address = match <[u8; 4]>::try_from(&bytes[..]) {
            Ok(four) => IpAddr::from(four),
            Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
        };
        Some(Self {
            at: SocketAddr::new(address, u16::from_str_radix(port, 16).ok()?),
            inode: cells.get(9)?.parse().ok()?,
        })
    }

    pub fn is_held_by(&self, pid: u32) -> bool {
        let socket = format!("socket:[{}]", self.inode);
        let files = fs_err::read_dir(format!("/proc/{pid}/fd"))
            .into_iter()
            .flatten();
        files
            .flatten()
            .any(|file| std::fs::read_link(file.path()).is_ok_and(|to| to == Path::new(&socket)))
    }

    /// Nothing, if it is gone or hidden from us.
    pub fn holder(&self) -> Option<PortHolder> {
        let entries = fs_err::read_dir("/proc").ok()?.flatten();
        let mut pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let pid = pids.find(|pid| self.is_held_by(*pid))?;
        let read = |name| fs_err::read_to_string(format!("/proc/{pid}/{name}")).ok();
        Some(PortHolder {
            pid,
            name: read("comm")?.trim_end().into(),
            control_groups: read("cgroup")?,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    #[test]
    fn our_own_listener_is_found() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let open = super::open();
        let port = open.iter().find(|port| port.at == address).unwrap();
        assert!(port.is_held_by(std::process::id()));
        assert!(port.holder().is_some());
    }
}
