//! The JSON Schema of a services file, in draft 7, which editors know best.

use super::key_pages::description;
use lameduck::config::key_docs::Shape;
use lameduck::config::keys::DOCS;
use lameduck::config::output::MAX_BACKUPS;
use lameduck::sys::streams::Stream;
use serde_json::{Map, Value, json};

pub fn schema() -> Value {
    let mut keys = Map::new();
    for key in DOCS {
        let mut property = of(&key.shape);
        property["description"] = description(key).into();
        keys.insert(key.name.into(), property);
    }
    // `command` is not required, since it can be a default, and a disabled service needs none.
    let service = json!({ "$ref": "#/definitions/service" });
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "lameduck's services file",
        "type": "object",
        "properties": {
            "defaults": {
                "description": "Keys for every service of this file. A service's own key wins.",
                "allOf": [service],
            },
            "service": {
                "description": "One [service.NAME] table for each service.",
                "type": "object",
                "additionalProperties": service,
            },
        },
        "additionalProperties": false,
        "definitions": {
            "service": table(keys.into(), &[]),
            "variable": { "type": "string", "pattern": r"\$\{\{.+\}\}" },
        },
    })
}

fn of(shape: &Shape) -> Value {
    let text = json!({ "type": "string" });
    let from_zero = json!({ "type": "number", "minimum": 0 });
    match shape {
        Shape::Switch => or_variable(&[
            json!({ "type": "boolean" }),
            json!({ "enum": ["true", "false", "yes", "no", "on", "off", "1", "0", 1, 0] }),
        ]),
        Shape::Text => text,
        Shape::Word(words) => or_variable(&[json!({ "enum": words })]),
        Shape::Integer => or_variable(&[json!({ "type": "integer" }), matching("^[-+]?[0-9]+$")]),
        Shape::Count { least } => whole_number(*least, u32::MAX),
        Shape::ExitCode => whole_number(0, 255),
        Shape::Mode => or_variable(&[
            json!({ "type": "integer", "minimum": 0, "maximum": 777 }),
            matching("^(0o)?0*[0-7]{1,3}$"),
        ]),
        Shape::Duration => or_variable(&[from_zero, matching("^[0-9.]")]),
        Shape::DurationOrNone => {
            or_variable(&[from_zero, matching("^[0-9.]"), json!({ "enum": ["none"] })])
        }
        Shape::Signal | Shape::User | Shape::Socket => json!({ "type": ["string", "integer"] }),
        Shape::Command => json!({ "anyOf": [
            { "type": "string", "minLength": 1 },
            { "type": "array", "items": text, "minItems": 1 },
            table(json!({ "split": { "$ref": "#/definitions/variable" } }), &["split"]),
        ] }),
        Shape::Check => {
            let check = matching("^(notify$|tcp:|unix:|http://|exec:)");
            let fields = json!({
                "check": or_variable(std::slice::from_ref(&check)),
                "interval": of(&Shape::Duration),
                "timeout": of(&Shape::Duration),
                "failures": of(&Shape::Count { least: 1 }),
            });
            or_variable(&[check, table(fields, &["check"])])
        }
        Shape::Outlet(stream) => {
            let mut words = vec!["plain", "prefixed", "stdout", "stderr", "discard"];
            if *stream == Stream::Error {
                words.push("joined");
            }
            let fields = json!({
                "file": text,
                "max-size": { "type": ["string", "number"] },
                "backups": whole_number(0, MAX_BACKUPS),
            });
            or_variable(&[json!({ "enum": words }), matching("/"), table(fields, &["file"])])
        }
        Shape::Variables => json!({
            "type": "object",
            "additionalProperties": { "type": ["string", "number", "boolean"] },
        }),
        Shape::List(item) => json!({ "anyOf": [of(item), { "type": "array", "items": of(item) }] }),
    }
}

/// A variable can stand for any value, so only lameduck can check a string that has one.
fn or_variable(forms: &[Value]) -> Value {
    let mut forms = forms.to_vec();
    forms.push(json!({ "$ref": "#/definitions/variable" }));
    json!({ "anyOf": forms })
}

fn matching(pattern: &str) -> Value {
    json!({ "type": "string", "pattern": pattern })
}

/// A number may be in quotes.
fn whole_number(least: u32, most: u32) -> Value {
    let number = json!({ "type": "integer", "minimum": least, "maximum": most });
    or_variable(&[number, matching("^[0-9]+$")])
}

fn table(fields: Value, required: &[&str]) -> Value {
    let mut table =
        json!({ "type": "object", "properties": fields, "additionalProperties": false });
    if !required.is_empty() {
        table["required"] = required.into();
    }
    table
}
