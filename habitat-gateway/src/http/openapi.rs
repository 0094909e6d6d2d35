//! The OpenAPI document, made from the route table and the types' own schemas.

use habitat_protocol::VERSION;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::exchange::Needs;
use super::probes::PEM;
use super::respond::Failure;
use super::route::Route;

/// A member with a default is optional in a request but always present in a response, so each has its own generator.
struct Schemas {
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

impl Schemas {
    fn new() -> Self {
        let mut settings = SchemaSettings::draft2020_12();
        settings.definitions_path = "/components/schemas".into();
        Self {
            requests: settings.clone().for_deserialize().into_generator(),
            responses: settings.for_serialize().into_generator(),
        }
    }

    /// A type that is used in both directions gets the request's schema, which every response also satisfies.
    fn into_definitions(mut self) -> Map<String, Value> {
        let mut definitions = self.responses.take_definitions(true);
        definitions.extend(self.requests.take_definitions(true));
        definitions
    }
}

pub fn document(routes: Vec<Route>) -> Value {
    let mut schemas = Schemas::new();
    let mut paths = json!({});
    for route in routes {
        for verb in route.verbs.iter().filter(|verb| **verb != "HEAD") {
            paths[route.path()][verb.to_lowercase()] = operation(&route, verb, &mut schemas);
        }
    }
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Habitat", "version": VERSION },
        "paths": paths,
        "components": {
            "schemas": schemas.into_definitions(),
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn operation(route: &Route, verb: &str, schemas: &mut Schemas) -> Value {
    let mut id = route.name.trim_end_matches("/{id}").replace('/', ".");
    if route.verbs[0] != verb {
        id = format!("{id}.{}", verb.to_lowercase());
    }
    let mut operation = json!({
        "operationId": id,
        "summary": route.summary,
        "security": match route.needs {
            Needs::Nothing => json!([]),
            Needs::Token => json!([{ "bearer": [] }]),
            Needs::Scope(scope) => json!([{ "bearer": [scope] }]),
        },
        "responses": {
            "200": { "description": "Success", "content": content((route.output)(&mut schemas.responses)) },
            "default": { "description": "Failure", "content": content(schemas.responses.subschema_for::<Failure>()) },
        },
    });
    let not_json = [("events", "text/event-stream"), ("tls/ca", PEM)];
    if let Some((_, media_type)) = not_json.into_iter().find(|(name, _)| *name == route.name) {
        let success = &mut operation["responses"]["200"]["content"];
        *success = json!({ media_type: success["application/json"] });
    }
    match route.input.map(|describe| describe(&mut schemas.requests).to_value()) {
        Some(mut input) if verb == "POST" => {
            if route.name.ends_with("/{id}") {
                operation["parameters"] = parameters(
                    route,
                    &json!({ "properties": { "id": input["properties"]["id"] }, "required": ["id"] }),
                );
                input["required"]
                    .as_array_mut()
                    .into_iter()
                    .for_each(|required| required.retain(|name| name != "id"));
            }
            let is_required = input.get("required").is_some_and(|required| *required != json!([]));
            operation["requestBody"] = json!({ "required": is_required, "content": content(input) });
        }
        Some(input) => operation["parameters"] = parameters(route, &input),
        None => {}
    }
    operation
}

fn parameters(route: &Route, input: &Value) -> Value {
    let parameter = |(name, schema): (&String, &Value)| {
        let mut schema = schema.clone();
        // A query has no way to spell null: an optional key is left out.
        if let Some(only_type) = schema["type"].get(0).cloned() {
            schema["type"] = only_type;
        }
        json!({
            "name": name,
            "in": if route.name.contains(&format!("{{{name}}}")) { "path" } else { "query" },
            "required": input["required"].as_array().is_some_and(|required| required.contains(&json!(name))),
            "schema": schema,
        })
    };
    input["properties"].as_object().into_iter().flatten().map(parameter).collect()
}

fn content(schema: impl Into<Value>) -> Value {
    json!({ "application/json": { "schema": schema.into() } })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::routes;

    /// The console's TypeScript types are generated from this copy.
    #[test]
    fn the_committed_copy_is_current() {
        let mut document = document(routes::all());
        // Otherwise each release would change the copy.
        document["info"]["version"] = "any".into();
        let (path, text) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/web/openapi.json"), format!("{document:#}\n"));
        if std::env::var_os("UPDATE_OPENAPI").is_some() {
            std::fs::write(path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == text,
            "{path} is stale; run `npm run openapi` in habitat-gateway"
        );
    }

    #[test]
    fn every_reference_resolves() {
        let document = document(routes::all());
        let text = document.to_string();
        let targets: Vec<_> =
            text.split(r##""$ref":"#"##).skip(1).filter_map(|rest| rest.split('"').next()).collect();
        assert!(targets.contains(&"/components/schemas/ToolResult"));
        assert_eq!(targets.len(), text.matches("$ref").count());
        for target in targets {
            assert!(document.pointer(target).is_some(), "{target}");
        }
    }

    #[test]
    fn a_key_in_the_path_is_told_from_one_in_the_query() {
        let parameters = &document(routes::all())["paths"]["/rpc/v1/audit/get/{id}"]["get"]["parameters"];
        let facts =
            |at: usize| json!([parameters[at]["name"], parameters[at]["in"], parameters[at]["required"]]);
        assert_eq!(facts(0), json!(["id", "path", true]));
        assert_eq!(facts(1), json!(["after", "query", false]));
        assert_eq!(parameters[1]["schema"]["type"], "integer");
    }
}
