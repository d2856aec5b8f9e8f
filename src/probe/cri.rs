//! Asks containerd for the version of its CRI plugin. Its socket answers even if that plugin has not loaded.
//!
//! This writes the few frames of the gRPC call itself. A call that works has a DATA frame, and one that fails has none.

use std::io::{self, Read, Write};

/// How HTTP/2 begins, with an empty SETTINGS frame.
pub const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;
/// A client's streams have odd numbers. containerd before 1.6 has only the older API.
const CALLS: [(u8, &str); 2] = [
    (1, "/runtime.v1.RuntimeService/Version"),
    (3, "/runtime.v1alpha2.RuntimeService/Version"),
];

/// False only if the server has refused both calls.
pub fn may_be_served(stream: &mut (impl Read + Write)) -> io::Result<bool> {
    let mut request = PREFACE.to_vec();
    for (id, path) in CALLS {
        request.extend(frame(HEADERS, END_HEADERS, id, &headers(path)));
        request.extend(frame(DATA, END_STREAM, id, &[0; 5]));
    }
    stream.write_all(&request)?;

    let mut head = [0; 9];
    if stream.read(&mut head[..1])? == 0
        || stream.read_exact(&mut head[1..]).is_err()
        || head[3] != SETTINGS
    {
        return Ok(true);
    }
    let mut refused = 0;
    loop {
        let [high, middle, low, kind, flags, ..] = head;
        io::copy(
            &mut stream.take(u32::from_be_bytes([0, high, middle, low]).into()),
            &mut io::sink(),
        )?;
        refused += usize::from(kind == HEADERS && flags & END_STREAM != 0);
        if kind == DATA || refused == CALLS.len() {
            return Ok(kind == DATA);
        }
        stream.read_exact(&mut head)?;
    }
}

/// For a payload of under 256 bytes.
fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
    [
        &[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream],
        payload,
    ]
    .concat()
}

/// Each as a literal, which needs no table.
fn headers(path: &str) -> Vec<u8> {
    let mut block = Vec::new();
    for (name, value) in [
        (":method", "POST"),
        (":scheme", "http"),
        (":path", path),
        (":authority", "localhost"),
        ("content-type", "application/grpc"),
        ("te", "trailers"),
    ] {
        block.push(0);
        for text in [name, value] {
            block.push(text.len() as u8);
            block.extend(text.bytes());
        }
    }
    block
}
