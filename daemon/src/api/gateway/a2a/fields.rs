//! Reads the fields of a request's JSON, with errors that name the field by its path.
//!
//! It takes what protobuf's JSON form allows: a name in snake case, `null` for a field that is not set, and a number in a
//! string. That also covers a URL's query, where every value is a string. Unknown fields are ignored.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::error::{A2aError, Kind};

pub(super) struct Fields<'a> {
    pub(super) map: &'a Map<String, Value>,
    /// Empty for the parameters themselves.
    path: String,
}

impl<'a> Fields<'a> {
    pub(super) fn of_params(params: &'a Value) -> Result<Self, A2aError> {
        let map =
            params.as_object().ok_or_else(|| A2aError::new(Kind::InvalidParams, "the parameters must be an object"))?;
        Ok(Self { map, path: String::new() })
    }

    /// `name` is in camel case.
    pub(super) fn get(&self, name: &str) -> Option<&'a Value> {
        self.map.get(name).or_else(|| self.map.get(&snake_case(name))).filter(|value| !value.is_null())
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<&'a str>, A2aError> {
        self.read(name, "a string", Value::as_str)
    }

    /// An id, a token or the like, for which an empty string means none.
    pub(super) fn name(&self, name: &str) -> Result<Option<String>, A2aError> {
        Ok(self.text(name)?.filter(|text| !text.is_empty()).map(String::from))
    }

    pub(super) fn required_name(&self, name: &str) -> Result<String, A2aError> {
        self.name(name)?.ok_or_else(|| self.invalid(name, "is required"))
    }

    pub(super) fn texts(&self, name: &str) -> Result<Vec<String>, A2aError> {
        let texts = |list: &Value| list.as_array()?.iter().map(|item| item.as_str().map(String::from)).collect();
        Ok(self.read(name, "a list of strings", texts)?.unwrap_or_default())
    }

    pub(super) fn flag(&self, name: &str) -> Result<Option<bool>, A2aError> {
        self.read(name, "true or false", |value| value.as_bool().or_else(|| value.as_str()?.parse().ok()))
    }

    pub(super) fn count(&self, name: &str, range: RangeInclusive<u32>) -> Result<Option<usize>, A2aError> {
        let (least, most) = range.into_inner();
        self.read(name, &format!("a whole number from {least} to {most}"), |value| {
            let number = value.as_f64().or_else(|| value.as_str()?.parse().ok())?;
            let fits = number.fract() == 0.0 && (f64::from(least)..=f64::from(most)).contains(&number);
            if fits { Some(number as usize) } else { None }
        })
    }

    pub(super) fn object(&self, name: &str) -> Result<Option<Self>, A2aError> {
        Ok(self.read(name, "an object", Value::as_object)?.map(|map| Self { map, path: self.path_of(name) }))
    }

    pub(super) fn required_object(&self, name: &str) -> Result<Self, A2aError> {
        self.object(name)?.ok_or_else(|| self.invalid(name, "is required"))
    }

    pub(super) fn objects(&self, name: &str) -> Result<Vec<Self>, A2aError> {
        let mut objects = Vec::new();
        for (index, item) in self.read(name, "a list", Value::as_array)?.into_iter().flatten().enumerate() {
            let name = format!("{name}[{index}]");
            let map = item.as_object().ok_or_else(|| self.invalid(&name, "must be an object"))?;
            objects.push(Self { map, path: self.path_of(&name) });
        }
        Ok(objects)
    }

    /// Reads a field that may be absent. `expected` describes the values that `convert` takes.
    pub(super) fn read<T>(
        &self,
        name: &str,
        expected: &str,
        convert: impl FnOnce(&'a Value) -> Option<T>,
    ) -> Result<Option<T>, A2aError> {
        let Some(value) = self.get(name) else { return Ok(None) };
        convert(value).map(Some).ok_or_else(|| self.invalid(name, &format!("must be {expected}")))
    }

    pub(super) fn invalid(&self, name: &str, problem: &str) -> A2aError {
        A2aError::in_field(Kind::InvalidParams, self.path_of(name), problem)
    }

    /// An error in the object as a whole.
    pub(super) fn refused(&self, kind: Kind, problem: &str) -> A2aError {
        A2aError::in_field(kind, self.path.clone(), problem)
    }

    fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}.{name}", self.path) }
    }
}

fn snake_case(camel_case: &str) -> String {
    let mut name = String::new();
    for character in camel_case.chars() {
        if character.is_ascii_uppercase() {
            name.push('_');
        }
        name.push(character.to_ascii_lowercase());
    }
    name
}
