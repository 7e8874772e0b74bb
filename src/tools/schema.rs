//! Derives schemas in the plain dialect that every client accepts.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value};

/// Clients reject or mangle `$schema`, `$ref`, nullable types and integer formats.
pub fn derive_schema<Type: JsonSchema>() -> Map<String, Value> {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.meta_schema = None;
        settings.inline_subschemas = true;
    });
    let generator = settings.with_transform(RecursiveTransform(simplify_schema)).into_generator();
    let mut schema = generator.into_root_schema_for::<Type>();
    schema.remove("title");
    std::mem::take(schema.ensure_object())
}

fn simplify_schema(schema: &mut Schema) {
    let schema = schema.ensure_object();
    schema.shift_remove("format");
    if schema.get("default").is_some_and(Value::is_null) {
        schema.shift_remove("default");
    }
    for key in ["type", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(key) {
            choices.retain(|choice| !choice.is_null() && choice != "null");
        }
    }
    if let Some(json_type) = schema.get_mut("type")
        && let Some([only]) = json_type.as_array().map(Vec::as_slice)
    {
        *json_type = only.clone();
    }
}
