// What the console expects where the OpenAPI document allows any JSON. `web/generate-types.js` says where each applies.

export type JsonObject = Record<string, unknown>;

export type AuditFacts = JsonObject & {
  tool?: string;
  profile?: string;
  items?: number[];
  item?: number;
  job?: number;
};

export type CallResult = JsonObject & {
  denials?: { target: string; reason: string; fix: string }[];
  held_back?: { path: string; reason: string }[];
};

/** An MCP server or an ACP agent in the runtime settings. */
export interface Entry {
  command?: string;
  args?: string[];
  env?: Record<string, string>;
  cwd?: string;
  enabled?: boolean;
  url?: string;
  headers?: Record<string, string>;
  profile?: string;
  workspace?: boolean;
  timeout?: number;
}

export interface Model {
  base_url?: string;
  model?: string;
  api_key?: string;
}

export interface Sections {
  mcp_servers: Record<string, Entry>;
  acp_agents: Record<string, Entry>;
  llm: Model;
}
