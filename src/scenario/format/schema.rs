//! The JSON Schema of scenario files, for editors.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

use super::Scenario;

/// What `tickgraph schema` prints.
pub fn schema() -> Schema {
    // Draft 7 is what TOML editors read.
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(allow_parameters));
    settings.into_generator().into_root_schema_for::<Scenario>()
}

/// Lets `"$name"` stand for each property and item, which the types never see.
fn allow_parameters(schema: &mut Schema) {
    if let Some(properties) = schema.get_mut("properties").and_then(Value::as_object_mut) {
        for property in properties.values_mut() {
            or_parameter(property);
        }
    }
    if let Some(items) = schema.get_mut("items") {
        or_parameter(items);
    }
}

/// Also allows text with a dollar sign. The description stays on the outside, where editors look for it.
fn or_parameter(schema: &mut Value) {
    let description = schema.as_object_mut().and_then(|schema| schema.remove("description"));
    *schema = json!({ "anyOf": [schema.take(), { "type": "string", "pattern": "\\$" }] });
    if let Some(description) = description {
        schema["description"] = description;
    }
}
