// Generates web/src/api/types.ts from web/openapi.json.

import { readFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const HEADER = `// Generated from web/openapi.json by \`npm run build\`. Do not edit.

import type * as json from "./json";`;

/** The document allows any JSON in these places. The types in web/src/api/json.ts say what the console expects. */
const FREE_FORM = {
  "ApprovalRequest.arguments": "json.JsonObject",
  "AuditDetail.input": "json.JsonObject | null",
  "AuditDetail.result": "json.CallResult | null",
  "AuditRecord.facts": "json.AuditFacts | null",
  "Event.facts": "json.AuditFacts | null",
  "JobWithJobContent.input": "json.JsonObject | null",
  "JobWithJobContent.result": "json.CallResult | null",
};
const FREE_FORM_RESPONSES = { "config/get": "json.Sections" };

const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

/** The generator would declare a second type for a reference that has a description or a default beside it. */
function plainReferences(_key, value) {
  return value?.$ref ? { $ref: value.$ref.replace("/components/schemas/", "/definitions/") } : value;
}

/** The routes that take this method and answer with JSON, each with its request body and its response. */
function routes(paths, method) {
  const entries = Object.entries(paths).flatMap(([path, { [method]: operation }]) => {
    const name = path.replace("/rpc/v1/", "");
    const response = operation?.responses[200].content["application/json"]?.schema;
    if (!response) return [];
    const request = operation.requestBody?.content["application/json"].schema;
    const tsType = FREE_FORM_RESPONSES[name];
    return [[name, object({ ...(request && { request }), response: tsType ? { tsType } : response })]];
  });
  return object(Object.fromEntries(entries));
}

export function generateTypes() {
  const { paths, components } = JSON.parse(readFileSync("web/openapi.json", "utf8"), plainReferences);
  for (const [place, tsType] of Object.entries(FREE_FORM)) {
    const [type, member] = place.split(".");
    Object.assign(components.schemas[type].properties[member], { tsType });
  }
  const schema = {
    ...object({ get: routes(paths, "get"), post: routes(paths, "post") }),
    definitions: components.schemas,
  };
  return compile(schema, "Routes", {
    additionalProperties: false,
    bannerComment: HEADER,
    ignoreMinAndMaxItems: true,
    unreachableDefinitions: true,
    style: { printWidth: 120 },
  });
}
