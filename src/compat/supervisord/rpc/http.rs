//! As much HTTP as the server needs. Each connection has one request.

use super::auth::Password;
use percent_encoding::percent_decode_str;

pub const MAX_HEAD: usize = 16 << 10;
pub const MAX_BODY: usize = 1 << 20;
const MAX_HEADERS: usize = 100;
pub const CONTINUE: &[u8] = b"HTTP/1.1 100 Continue\r\n\r\n";
pub const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ok,
    BadRequest,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    LengthRequired,
    ContentTooLarge,
    HeadTooLarge,
    Unavailable,
}

impl Status {
    pub fn line(self) -> &'static str {
        match self {
            Self::Ok => "200 OK",
            Self::BadRequest => "400 Bad Request",
            Self::Unauthorized => "401 Unauthorized",
            Self::Forbidden => "403 Forbidden",
            Self::NotFound => "404 Not Found",
            Self::MethodNotAllowed => "405 Method Not Allowed",
            Self::RequestTimeout => "408 Request Timeout",
            Self::LengthRequired => "411 Length Required",
            Self::ContentTooLarge => "413 Content Too Large",
            Self::HeadTooLarge => "431 Request Header Fields Too Large",
            Self::Unavailable => "503 Service Unavailable",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Get,
    Head,
    Post,
}

#[derive(Debug, PartialEq)]
pub struct Head {
    pub method: Method,
    /// The path, with its `%` escapes decoded.
    pub path: String,
    pub query: String,
    /// The length of the head itself, in bytes.
    pub length: usize,
    pub body_length: usize,
    pub expects_continue: bool,
}

/// `None` while the head is incomplete. A request that `password` does not admit is an error.
pub fn parse_head(received: &[u8], password: Option<&Password>) -> Result<Option<Head>, Status> {
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut request = httparse::Request::new(&mut headers);
    let length = match request.parse(&received[..received.len().min(MAX_HEAD)]) {
        Ok(httparse::Status::Complete(length)) => length,
        Ok(httparse::Status::Partial) if received.len() < MAX_HEAD => return Ok(None),
        Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Err(Status::HeadTooLarge);
        }
        Err(_) => return Err(Status::BadRequest),
    };

    let header = |name: &str| header(request.headers, name);
    let authorization = header("Authorization").unwrap_or_default();
    if password.is_some_and(|password| !password.admits(authorization)) {
        return Err(Status::Unauthorized);
    }
    let method = match request.method {
        Some("GET") => Method::Get,
        Some("HEAD") => Method::Head,
        Some("POST") => Method::Post,
        _ => return Err(Status::MethodNotAllowed),
    };
    let body_length = match header("Content-Length") {
        _ if method != Method::Post => 0,
        Some(digits) => number(digits).ok_or(Status::BadRequest)?,
        None => return Err(Status::LengthRequired),
    };
    if body_length > MAX_BODY {
        return Err(Status::ContentTooLarge);
    }

    let target = request.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Ok(Some(Head {
        method,
        path: percent_decode_str(path).decode_utf8_lossy().into(),
        query: query.into(),
        length,
        body_length,
        expects_continue: header("Expect")
            .is_some_and(|value| value.eq_ignore_ascii_case(b"100-continue")),
    }))
}

pub fn header<'a>(headers: &[httparse::Header<'a>], name: &str) -> Option<&'a [u8]> {
    Some(headers.iter().find(|header| header.name.eq_ignore_ascii_case(name))?.value)
}

pub fn number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.trim().parse().ok()
}

/// With no `length`, the body comes in chunks.
pub fn response_head(status: Status, content_type: &str, length: Option<usize>) -> String {
    let framing = match length {
        Some(length) => format!("Content-Length: {length}"),
        // nginx would otherwise hold the chunks back.
        None => "Transfer-Encoding: chunked\r\nX-Accel-Buffering: no".into(),
    };
    let challenge = if status == Status::Unauthorized {
        "WWW-Authenticate: Basic realm=\"default\"\r\n"
    } else {
        ""
    };
    format!(
        "HTTP/1.1 {}\r\n{challenge}Content-Type: {content_type}\r\n{framing}\r\n\
        X-Content-Type-Options: nosniff\r\nCache-Control: no-store\r\nConnection: close\r\n\r\n",
        status.line()
    )
}

pub fn error_response(status: Status) -> String {
    let body = format!("{}\n", status.line());
    response_head(status, TEXT, Some(body.len())) + &body
}

/// An empty chunk ends the body.
pub fn chunk(text: &str) -> String {
    format!("{:x}\r\n{text}\r\n", text.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compat::supervisord::file::Credentials;
    use proptest::prelude::*;

    /// The header for `user:secret`.
    const GOOD: &str = "Authorization: Basic dXNlcjpzZWNyZXQ=\r\n";

    fn password(stored: &str) -> Password {
        Password::new(&Credentials { username: "user".into(), password: stored.into() })
    }

    #[test]
    fn a_password_may_be_stored_as_its_hash_but_the_hash_is_no_password() {
        // The SHA-1 of "secret".
        const HASH: &str = "{SHA}E5E9FA1BA31ECD1AE84F75CAAA474F3A663F05F4";
        let header = |username: &str, password: &str| {
            super::super::auth::header_for(&Credentials {
                username: username.into(),
                password: password.into(),
            })
        };
        for stored in ["secret", HASH].map(password) {
            assert!(stored.admits(header("user", "secret").as_bytes()));
            for (username, password) in
                [("user", ""), ("User", "secret"), ("user", HASH), ("user", &HASH[5..]), ("", "")]
            {
                assert!(!stored.admits(header(username, password).as_bytes()));
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(3000))]

        #[test]
        fn no_request_gets_in_without_the_password_or_past_the_limits(
            start in prop::sample::select(&["GET / HTTP/1.1\r\n", "POST /RPC2%zz%00?%ff HTTP/1.0\r\n", "POST /RPC2 HTTP/1.1\n", "PUT"][..]),
            lines in prop::collection::vec(prop_oneof![
                3 => Just(GOOD.to_owned()),
                3 => "Content-Length: [-+ 0-9]{0,22}\r\n",
                3 => "(Authorization|authorization): (Basic|basic|Bearer)? ?[A-Za-z0-9=:]{0,16}\r\n",
                1 => "\\PC{0,20}",
            ], 0..5),
            cut in any::<prop::sample::Index>(),
        ) {
            let request = format!("{start}{}\r\n", lines.concat());
            let password = password("secret");
            if let Ok(Some(head)) = parse_head(request.as_bytes(), Some(&password)) {
                prop_assert!(request.contains(GOOD));
                prop_assert!(head.length <= request.len() && head.body_length <= MAX_BODY);
                // However the head is cut into packets, it is not judged early.
                prop_assert_eq!(parse_head(&request.as_bytes()[..cut.index(head.length)], Some(&password)), Ok(None));
            }
        }
    }
}
