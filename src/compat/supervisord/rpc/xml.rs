//! XML-RPC's calls and responses, to and from JSON's values.

use crate::compat::supervisord::api::Fault;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;
use serde_json::{Number, Value, json};
use std::borrow::Borrow;
use std::fmt::Write;

/// How deep elements may nest. A multicall with arrays for parameters has 16 levels.
const MAX_DEPTH: usize = 64;

pub struct Call {
    pub method: String,
    pub params: Vec<Value>,
}

/// The result of a call.
pub enum Returned {
    Value(Value),
    /// An array whose items are made one at a time. All at once they would take far more memory.
    List(Box<dyn Iterator<Item = Value>>),
}

impl From<Returned> for Value {
    fn from(returned: Returned) -> Self {
        match returned {
            Returned::Value(value) => value,
            Returned::List(items) => items.collect(),
        }
    }
}

/// The text is not XML or not XML-RPC, or has a DOCTYPE or too many levels.
#[derive(Debug, PartialEq)]
pub struct Malformed;

#[derive(Default)]
struct Element {
    name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    fn child(&self, name: &str) -> Result<&Self, Malformed> {
        self.children.iter().find(|child| child.name == name).ok_or(Malformed)
    }
}

/// Returns an element whose child is the document's root. With no DOCTYPE, no entity can be
/// declared.
fn parse_document(bytes: &[u8]) -> Result<Element, Malformed> {
    let mut reader = Reader::from_str(str::from_utf8(bytes).or(Err(Malformed))?);
    reader.config_mut().expand_empty_elements = true;
    let mut parents: Vec<Element> = Vec::new();
    let mut current = Element::default();
    loop {
        match reader.read_event().or(Err(Malformed))? {
            Event::Start(tag) if parents.len() < MAX_DEPTH => {
                let name = tag.local_name().into_inner().into();
                let child = Element { name, ..Element::default() };
                let parent = std::mem::replace(&mut current, child);
                parents.push(parent);
            }
            Event::End(_) => {
                let parent = parents.pop().ok_or(Malformed)?;
                let finished = std::mem::replace(&mut current, parent);
                current.children.push(finished);
            }
            Event::Text(text) => current.text += &text.xml10_content(),
            Event::CData(text) => current.text += &text.xml10_content(),
            Event::GeneralRef(reference) => {
                match reference.resolve_char_ref().or(Err(Malformed))? {
                    Some(letter) => current.text.push(letter),
                    None => current.text += resolve_xml_entity(&reference).ok_or(Malformed)?,
                }
            }
            Event::Comment(_) | Event::Decl(_) | Event::PI(_) => {}
            Event::Eof if parents.is_empty() => return Ok(current),
            Event::Start(_) | Event::Empty(_) | Event::DocType(_) | Event::Eof => {
                return Err(Malformed);
            }
        }
    }
}

/// Reads the `<value>` child of `parent`.
fn value_in(parent: &Element) -> Result<Value, Malformed> {
    value_of(parent.child("value")?)
}

fn value_of(value: &Element) -> Result<Value, Malformed> {
    let Some(typed) = value.children.first() else {
        return Ok(value.text.as_str().into());
    };
    let word = typed.text.trim();
    match typed.name.as_str() {
        "string" | "dateTime.iso8601" => Ok(typed.text.as_str().into()),
        "int" | "i4" | "i8" => word.parse::<i64>().map(Value::from).or(Err(Malformed)),
        "double" => {
            word.parse().ok().and_then(Number::from_f64).map(Value::Number).ok_or(Malformed)
        }
        "boolean" => Ok((word == "1").into()),
        "nil" => Ok(Value::Null),
        "base64" => {
            let bytes = BASE64_STANDARD
                .decode(String::from_iter(word.split_ascii_whitespace()))
                .or(Err(Malformed))?;
            String::from_utf8(bytes).map(Value::String).or(Err(Malformed))
        }
        "array" => typed.child("data")?.children.iter().map(value_of).collect(),
        "struct" => {
            let member =
                |member: &Element| Ok((member.child("name")?.text.clone(), value_in(member)?));
            typed.children.iter().map(member).collect()
        }
        _ => Err(Malformed),
    }
}

pub fn parse_call(bytes: &[u8]) -> Result<Call, Malformed> {
    let document = parse_document(bytes)?;
    let call = document.child("methodCall")?;
    let params = call.child("params").map_or(&[][..], |params| &params.children);
    Ok(Call {
        method: call.child("methodName")?.text.trim().into(),
        params: params.iter().map(value_in).collect::<Result<_, _>>()?,
    })
}

pub fn parse_response(bytes: &[u8]) -> Result<Result<Value, Fault>, Malformed> {
    let document = parse_document(bytes)?;
    let response = document.child("methodResponse")?;
    match response.child("fault") {
        Ok(fault) => {
            let fault = serde_json::from_value(value_in(fault)?).or(Err(Malformed))?;
            Ok(Err(fault))
        }
        Err(Malformed) => {
            let value = value_in(response.child("params")?.child("param")?)?;
            Ok(Ok(value))
        }
    }
}

const DECLARATION: &str = "<?xml version=\"1.0\"?>\n";

pub fn call(method: &str, params: &[Value]) -> String {
    let mut xml = format!("{DECLARATION}<methodCall><methodName>");
    write_text(&mut xml, method);
    xml += "</methodName>";
    xml += "<params>";
    for param in params {
        xml += "<param>";
        write_value(&mut xml, param);
        xml += "</param>";
    }
    xml + "</params></methodCall>\n"
}

pub fn response(result: Result<Returned, Fault>) -> String {
    let mut xml = format!("{DECLARATION}<methodResponse>");
    match result {
        Ok(returned) => {
            xml += "<params><param>";
            match returned {
                Returned::Value(value) => write_value(&mut xml, &value),
                Returned::List(items) => write_array(&mut xml, items),
            }
            xml += "</param></params>";
        }
        Err(fault) => {
            xml += "<fault>";
            write_value(&mut xml, &json!(fault));
            xml += "</fault>";
        }
    }
    xml + "</methodResponse>\n"
}

fn write_array(xml: &mut String, items: impl Iterator<Item = impl Borrow<Value>>) {
    *xml += "\n<value><array><data>";
    for item in items {
        write_value(xml, item.borrow());
    }
    *xml += "</data></array></value>\n";
}

/// Scripts read replies with `grep`, so as under supervisord each name and each value has a line.
fn write_value(xml: &mut String, value: &Value) {
    match value {
        Value::Null => *xml += "\n<value><nil/></value>\n",
        Value::Bool(is_true) => {
            _ = write!(xml, "\n<value><boolean>{}</boolean></value>\n", u8::from(*is_true))
        }
        Value::Number(number) if number.is_f64() => {
            _ = write!(xml, "\n<value><double>{number}</double></value>\n")
        }
        Value::Number(number) => _ = write!(xml, "\n<value><int>{number}</int></value>\n"),
        Value::String(text) => {
            *xml += "\n<value><string>";
            write_text(xml, text);
            *xml += "</string></value>\n";
        }
        Value::Array(items) => write_array(xml, items.iter()),
        Value::Object(members) => {
            *xml += "\n<value><struct>\n";
            for (name, member) in members {
                *xml += "<member>\n<name>";
                write_text(xml, name);
                *xml += "</name>";
                write_value(xml, member);
                *xml += "</member>\n";
            }
            *xml += "</struct></value>\n";
        }
    }
}

/// XML cannot hold most control characters, and one in a log would make a client refuse the whole
/// reply.
fn write_text(xml: &mut String, text: &str) {
    for letter in text.chars() {
        match letter {
            '<' => *xml += "&lt;",
            '>' => *xml += "&gt;",
            '&' => *xml += "&amp;",
            '\r' => *xml += "&#13;",
            '\t' | '\n' => xml.push(letter),
            ..' ' | '\u{fffe}' | '\u{ffff}' => xml.push(char::REPLACEMENT_CHARACTER),
            _ => xml.push(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = || "[\\PC<>&\\]\r\n\t ]{0,12}";
        let leaf = prop_oneof![
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            text().prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn params_of(value: &str) -> Result<Vec<Value>, Malformed> {
        let xml = format!(
            "<methodCall><methodName>m</methodName><params><param><value>{value}</value></param></params></methodCall>"
        );
        parse_call(xml.as_bytes()).map(|call| call.params)
    }

    #[test]
    fn every_way_to_write_a_string_is_read() {
        for written in [
            "a&lt;é",
            "<string>a<![CDATA[<]]>&#xe9;</string>",
            " <base64>YTz\nDqQ==</base64> ",
            "a<!-- -->&#60;é",
        ] {
            assert_eq!(params_of(written), Ok(vec!["a<é".into()]));
        }
        assert_eq!(params_of("<string/>"), Ok(vec!["".into()]));
        assert!(
            parse_call("\u{feff}<methodCall><methodName>m</methodName></methodCall>".as_bytes())
                .is_ok()
        );
    }

    #[test]
    fn entities_and_deep_nesting_are_refused() {
        let declared =
            "<!DOCTYPE a [<!ENTITY e 'm'>]><methodCall><methodName>m</methodName></methodCall>";
        assert!(parse_call(declared.as_bytes()).is_err());
        assert_eq!(params_of("&e;"), Err(Malformed));
        let nested = |levels: usize| {
            "<array><data><value>".repeat(levels) + &"</value></data></array>".repeat(levels)
        };
        // Four elements enclose the value, and each level adds three: 4 + 3 * 20 is MAX_DEPTH.
        assert!(params_of(&nested(20)).is_ok());
        assert_eq!(params_of(&nested(21)), Err(Malformed));
        assert_eq!(params_of(&nested(100_000)), Err(Malformed));
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn what_is_written_reads_back(params in prop::collection::vec(values(), 1..4)) {
            prop_assert_eq!(&parse_call(call("m", &params).as_bytes()).unwrap().params, &params);
            let list = Returned::List(Box::new(params.clone().into_iter()));
            prop_assert_eq!(parse_response(response(Ok(list)).as_bytes()), Ok(Ok(params.into())));
        }

        #[test]
        fn a_damaged_call_is_refused_or_is_still_a_call(
            params in prop::collection::vec(values(), 1..4),
            edits in prop::collection::vec((any::<prop::sample::Index>(), 0..20usize, "[<>/&#;x!\\[\\]?a-z0-9é\\x00-]{0,6}"), 1..4),
        ) {
            let mut bytes = call("m", &params).into_bytes();
            for (place, length, new) in edits {
                let start = place.index(bytes.len());
                bytes.splice(start..bytes.len().min(start + length), new.bytes());
            }
            if let Ok(read) = parse_call(&bytes) {
                prop_assert!(parse_call(call(&read.method, &read.params).as_bytes()).is_ok());
            }
        }
    }
}
