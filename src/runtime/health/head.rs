//! Reading the head of an HTTP message, a piece at a time.

use std::io::{self, Read};
use std::net::TcpStream;

/// The most that is read of a request, or of a check's response.
pub const MAX_HEAD: usize = 8 * 1024;

/// Adds what has arrived to `head`, up to the limit. Returns false at the end of the stream.
pub fn read_more(stream: &mut TcpStream, head: &mut Vec<u8>) -> io::Result<bool> {
    let mut piece = [0; 2048];
    let room = piece.len().min(MAX_HEAD - head.len());
    match stream.read(&mut piece[..room]) {
        Ok(length) => {
            head.extend_from_slice(&piece[..length]);
            Ok(length > 0)
        }
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        Err(error) => Err(error),
    }
}
