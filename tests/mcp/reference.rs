//! Generates the tables of the tool reference from the schemas. `UPDATE_EXPECT=1` rewrites the page.

use expect_test::expect_file;
use serde_json::Value;

const PAGE_PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/tools.md");
const END_MARKER: &str = "<!-- end of generated table -->";

fn describe_type(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return Vec::from_iter(choices.iter().map(|choice| format!("`{choice}`"))).join(", ");
    }
    match (schema["type"].as_str().unwrap(), schema["items"]["type"].as_str()) {
        ("array", Some(item_type)) => format!("array of {item_type}s"),
        (json_type, _) => json_type.to_owned(),
    }
}

fn render_table(schema: &Value, has_defaults: bool) -> String {
    let mut table = String::from(match has_defaults {
        true => "| Argument | Type | Default | Meaning |\n|---|---|---|---|\n",
        false => "| Key | Type | Meaning |\n|---|---|---|\n",
    });
    for (name, property) in schema["properties"].as_object().unwrap() {
        let is_required = schema["required"].as_array().unwrap().contains(&name.as_str().into());
        let default = match property.get("default") {
            Some(value) => format!("`{value}`"),
            None => if is_required { "required" } else { "none" }.to_owned(),
        };
        let mut cells = vec![format!("`{name}`"), describe_type(property)];
        cells.extend(has_defaults.then_some(default));
        cells.push(property["description"].as_str().unwrap().to_owned());
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

#[test]
fn the_tool_reference_matches_the_schemas() {
    let mut page = std::fs::read_to_string(PAGE_PATH).unwrap();
    for (name, schema) in fusee::tools::list_schemas() {
        let start_marker = format!("<!-- generated from schemas/{name}.json -->\n");
        let start_index = page.find(&start_marker).unwrap() + start_marker.len();
        let end_index = start_index + page[start_index..].find(END_MARKER).unwrap();
        page.replace_range(start_index..end_index, &render_table(&schema, name != "result"));
    }
    expect_file![PAGE_PATH].assert_eq(&page);
}
