//! The parameters of a call. Clients in languages with loose types send numbers as text, and the
//! reverse.

use crate::compat::supervisord::api::{Code, Fault};
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Params<'a> {
    pub values: &'a [Value],
}

impl<'a> Params<'a> {
    fn get<T>(
        self,
        index: usize,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<T, Fault> {
        self.values.get(index).and_then(convert).ok_or(Code::IncorrectParameters.into())
    }

    pub fn text(self, index: usize) -> Result<&'a str, Fault> {
        self.get(index, Value::as_str)
    }

    pub fn text_or_number(self, index: usize) -> Result<String, Fault> {
        self.get(index, |value| match value {
            Value::String(text) => Some(text.clone()),
            other => other.as_i64().map(|number| number.to_string()),
        })
    }

    pub fn integer(self, index: usize) -> Result<i64, Fault> {
        self.get(index, |value| match value {
            Value::Number(number) => {
                number.as_i64().or(number.as_f64().map(|number| number as i64))
            }
            Value::String(digits) => digits.trim().parse().ok(),
            _ => None,
        })
    }

    /// True unless the parameter is given, and Python would take it for false.
    pub fn switch(self, index: usize) -> bool {
        let Some(value) = self.values.get(index) else {
            return true;
        };
        let is_false = *value == false || *value == 0 || *value == "" || value.is_null();
        !is_false
    }

    pub fn array(self, index: usize) -> Result<&'a [Value], Fault> {
        self.get(index, |value| value.as_array().map(Vec::as_slice))
    }

    pub fn texts(self, index: usize) -> Result<Vec<String>, Fault> {
        self.get(index, |value| {
            let items = value.as_array()?;
            items.iter().map(|item| item.as_str().map(String::from)).collect()
        })
    }
}
