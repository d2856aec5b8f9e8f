//! A connection through an HTTP proxy.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::{NoReply, sockets};
use crate::node::Endpoint;

const LONGEST_HEAD: usize = 16 << 10;

pub fn open(proxy: &str, server: &Endpoint, limit: Duration) -> Result<TcpStream, NoReply> {
    let rest = proxy
        .strip_prefix("http://")
        .unwrap_or(proxy)
        .trim_end_matches('/');
    let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    let address: Option<Endpoint> = address
        .parse()
        .or_else(|_| format!("{address}:80").parse())
        .ok();
    let Some(address) = address.filter(|_| !rest.contains("://")) else {
        return Err(NoReply::cannot_ask("its proxy is no plain HTTP proxy"));
    };
    let mut request = format!("CONNECT {server} HTTP/1.1\r\nHost: {server}\r\n");
    if !credentials.is_empty() {
        let credentials: Vec<u8> = percent_encoding::percent_decode_str(credentials).collect();
        request += &format!(
            "Proxy-Authorization: Basic {}\r\n",
            BASE64.encode(credentials)
        );
    }
    let mut stream =
        sockets::connect(&address, limit).map_err(|error| match NoReply::from(error) {
            NoReply::Silent => NoReply::Silent,
            other => NoReply::Unreachable(format!("the proxy at {address}: {other}")),
        })?;
    stream.write_all(format!("{request}\r\n").as_bytes())?;
    // Byte by byte, since what follows the head is the server's.
    let (mut head, mut byte) = (Vec::new(), [0]);
    while !head.ends_with(b"\r\n\r\n") && head.len() < LONGEST_HEAD {
        stream.read_exact(&mut byte)?;
        head.extend(byte);
    }
    match String::from_utf8_lossy(&head)
        .split(' ')
        .nth(1)
        .and_then(|status| status.parse::<u16>().ok())
    {
        Some(200) => Ok(stream),
        Some(status) => Err(NoReply::Unreachable(format!(
            "the proxy at {address} answers {status}"
        ))),
        None => Err(NoReply::Stranger),
    }
}
