//! Parses arguments as models send them, accepting whatever the tool's schema makes unambiguous.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::RequestError;
use crate::text::truncate;

/// The schema requires it so that models pass it, but a program may omit it.
const OPTIONAL_ARGUMENT: &str = "session";

pub fn parse_arguments<Arguments: DeserializeOwned>(
    schema: &Map<String, Value>,
    arguments: Map<String, Value>,
) -> Result<Arguments, RequestError> {
    let empty = Map::new();
    let properties = schema.get("properties").and_then(Value::as_object).unwrap_or(&empty);
    let refuse = |problem: String| {
        let valid: Vec<&str> = properties.keys().map(String::as_str).collect();
        let valid = valid.join(", ");
        RequestError::InvalidArguments(format!("{problem}. The valid arguments are {valid}."))
    };
    let normalize_name = |name: &str| name.replace(['-', '_'], "").to_ascii_lowercase();
    let mut coerced = Map::new();
    for (name, value) in arguments.into_iter().filter(|(_, value)| !value.is_null()) {
        let known = (properties.iter().find(|(known, _)| **known == name)).or_else(|| {
            properties.iter().find(|(known, _)| normalize_name(known) == normalize_name(&name))
        });
        let (name, property) =
            known.ok_or_else(|| refuse(format!("Unknown argument {:?}", truncate(&name, 60))))?;
        let json_type = property["type"].as_str().unwrap_or_default();
        let value = coerce_value(value, json_type).map_err(|value| {
            refuse(format!(
                "`{name}` must be {}, not {}",
                describe_type(json_type),
                truncate(&value.to_string(), 60)
            ))
        })?;
        if coerced.insert(name.clone(), value).is_some() {
            return Err(refuse(format!("`{name}` was given twice")));
        }
    }
    let required = schema.get("required").and_then(Value::as_array).into_iter().flatten();
    let mut required = required.filter_map(Value::as_str).filter(|name| *name != OPTIONAL_ARGUMENT);
    if let Some(missing) = required.find(|name| !coerced.contains_key(*name)) {
        return Err(refuse(format!("`{missing}` is required")));
    }
    serde_json::from_value(coerced.into()).map_err(|error| refuse(error.to_string()))
}

/// Returns `value` as the error if it cannot be read as `json_type`.
fn coerce_value(value: Value, json_type: &str) -> Result<Value, Value> {
    let coerced = match (json_type, &value) {
        ("string", Value::String(_)) | ("boolean", Value::Bool(_)) => return Ok(value),
        ("string", Value::Number(number)) => Some(number.to_string().into()),
        ("boolean", Value::String(text)) => {
            text.trim().to_lowercase().parse::<bool>().ok().map(Value::from)
        }
        ("integer", _) => parse_whole_number(&value),
        ("array", Value::Array(items)) => items.iter().map(parse_whole_number).collect(),
        ("array", Value::String(text)) => {
            let inner = text
                .trim()
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'))
                .unwrap_or(text);
            let items = inner.split([',', ' ', '\n']).filter(|item| !item.is_empty());
            items.map(|item| parse_whole_number(&item.trim_matches('"').into())).collect()
        }
        ("array", _) => parse_whole_number(&value).map(|id| vec![id].into()),
        _ => None,
    };
    coerced.ok_or(value)
}

fn parse_whole_number(value: &Value) -> Option<Value> {
    let number = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (number >= 0.0 && number.fract() == 0.0).then(|| (number as u64).into())
}

fn describe_type(json_type: &str) -> &str {
    match json_type {
        "integer" => "a whole number of milliseconds, 0 or more",
        "array" => "an array of ids, such as [12, 13]",
        "boolean" => "true or false",
        _ => "a string",
    }
}
