// What the routes take and give, as far as the console uses it. `/rpc/v1/openapi.json` has the whole.

export type Time = string;
export type Base64 = string;
export type List<T> = { items: T[] };
export type JsonObject = Record<string, unknown>;

export interface Status {
  version: string;
  started_at: Time;
  jail: "full" | "reduced" | null;
  has_cgroups: boolean;
}

export interface Process {
  pid: number;
  depth: number;
  role: string;
  title: string;
  call: number | null;
  memory_bytes: number;
  confinement: string[];
}

export interface CallCount {
  at: Time;
  calls: number;
  denied: number;
}

export interface AuditEvent {
  kind: string;
  record: number;
  facts: JsonObject | null;
}

export interface AuditRecord {
  id: number;
  at: Time;
  kind: string;
  principal: string;
  workspace: string | null;
  conversation_id: string | null;
  facts: (JsonObject & { tool?: string; profile?: string; items?: number[]; item?: number; job?: number }) | null;
  status: string | null;
  exit_code: number | null;
  duration_ms: number | null;
  denials: number;
}

export interface Traffic {
  number: number;
  kind: string;
  target: string;
  method: string | null;
  path: string | null;
  status: number | null;
  sent: number;
  received: number;
  items: number[];
  refused: string | null;
}

export interface WorkerToolCall {
  number: number;
  name: string;
  status: string;
  input: unknown;
  output: unknown;
}

export type CallResult = JsonObject & {
  denials?: { target: string; reason: string; fix: string }[];
  held_back?: { path: string; reason: string }[];
};

export interface AuditDetail {
  record: AuditRecord;
  input: JsonObject | null;
  result: CallResult | null;
  stdin: string;
  stdout: string;
  stderr: string;
  network: Traffic[];
  tool_calls: WorkerToolCall[];
  next_after: number | null;
  pruned: boolean;
}

export interface Verdict {
  entries: number;
  bad: { id: number; problem: string }[];
}

export interface ApprovalRequest {
  principal: string;
  token_name: string | null;
  profile: string;
  tool: string;
  arguments: JsonObject;
  items: Pick<Item, "id" | "title" | "delivery" | "hosts">[];
  host: string | null;
  warning: string;
  allowed: "once" | "timed" | null;
  expires_at: Time;
}

export interface Approval {
  id: number;
  kind: "held_back" | "item" | "host" | "secret" | "tools" | "permission";
  created_at: Time;
  call_id: number | null;
  workspace: string;
  change: { path: string; reason: string; diff: string } | null;
  request: ApprovalRequest | null;
}

export interface Attempt {
  number: number;
  status: string;
  call_id: number;
  started_at: Time;
  exit_code: number | null;
  failure: string | null;
  finding: { outcome: string } | null;
  /** The follow-up message that it was about. 0 is what was submitted. */
  message: number;
}

export interface Job {
  id: number;
  status: string;
  principal: string;
  workspace: string;
  profile: string;
  worker: string;
  created_at: Time;
  attempts: Attempt[];
}

export interface JobDetail extends Job {
  input: JsonObject | null;
  messages: string[];
  result: CallResult | null;
  tool_calls: WorkerToolCall[];
  output: string;
  offset: number;
  waiting_for: string | null;
}

export interface Token {
  id: number;
  subject_id: number;
  name: string;
  prefix: string;
  scopes: string[];
  profiles: string[];
  workspace: string | null;
  expires_at: Time | null;
  last_used_at: Time | null;
  revoked_at: Time | null;
}

export interface CreatedToken {
  token: Token;
  plaintext: string;
}

export interface Profile {
  name: string;
  worker: string;
  workspaces: string[];
  tools: string[];
  denied_tools: string[];
  read: string[];
  write: string[];
  hide: string[];
  env: string[];
  secrets_allow: string[] | null;
  secrets_ask: string[];
  secrets_deny: string[];
  secrets_attach: string[];
  hosts: { host: string; methods: string[] | null; paths: string[] | null; connect: string | null }[];
  asks_for_hosts: boolean;
  host_ports: number[];
  host_sockets: string[];
  publish: string[];
  memory_mb: number;
  processes: number;
  tmp_mb: number;
  calls_per_minute: number;
}

/** An MCP server or an ACP agent, as it is set. */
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

export interface HostedServer {
  name: string;
  status: "disabled" | "idle" | "running" | "failed" | "awaiting_approval" | "denied";
  tools: { name: string; description: string }[] | null;
  processes: { call_id: number; workspace: string }[];
  error: string | null;
}

export type Library = "agent" | "user";
export type Delivery = "injected" | "brokered" | "ssh_agent";
export type ItemType = "login" | "secure_note" | "card" | "identity" | "custom";

/** What an envelope is sealed for. */
export interface Binding {
  hosts: string[];
  delivery: Delivery;
  header: string | null;
}

/** What the owner sets. */
export interface Details extends Binding {
  item_type: ItemType;
  title: string;
  url: string | null;
  uris: string[];
  username: string | null;
  tags: string[];
  env_name: string | null;
  plain: boolean;
}

/** Where agents may use an Agent item unasked. */
export interface Placement {
  workspaces: string[];
  everywhere: boolean;
}

export interface Item extends Details, Placement {
  id: number;
  version: number;
  library: Library;
  fields: string[];
  updated_at: Time;
  made_by: string | null;
}

export interface Envelope {
  secrets_enc: Base64;
  dek_wrapped: Base64;
}

export interface Secrets {
  password?: string;
  notes?: string;
  totp?: string;
  card?: Record<string, string>;
  identity?: Record<string, string>;
  custom_fields?: { name: string; value: string }[];
}

export interface Revision {
  revision_index: number;
  captured_at: Time;
  changed_fields: string[];
  item: Item;
}

export interface MasterLock {
  salt: Base64;
  verifier: Base64;
  kdf: { memory_kib: number; iterations: number; parallelism: number };
}

export interface MasterState {
  config: MasterLock | null;
  unlocked: boolean;
  keys: { id: number; version: number; dek_wrapped: Base64 }[];
}

export interface Opening {
  ticket: number;
  wanted: { item: { binding: Binding; envelope: Envelope }; field: string };
  keepers_public_key: Base64;
}

export interface Reads {
  "status/get": Status;
  "processes/list": List<Process>;
  "profiles/list": List<Profile>;
  "config/get": Sections;
  "mcpServers/list": List<HostedServer>;
  "approvals/list": List<Approval>;
  "audit/list": List<AuditRecord>;
  "audit/running": List<AuditRecord>;
  "audit/export": List<AuditDetail>;
  "audit/counts": List<CallCount>;
  "audit/commands": List<{ id: number; command: string }>;
  [route: `audit/get/${number}`]: AuditDetail;
  "jobs/list": List<Job>;
  [route: `jobs/get/${number}`]: JobDetail;
  "tokens/listForSubject": List<Token>;
  "vault/list": List<Item>;
  "vault/history/list": List<Revision>;
}

export interface Writes {
  "console/signIn": CreatedToken;
  "config/patchSection": { warnings: string[] };
  "mcpServers/check": HostedServer;
  "approvals/decide": unknown;
  "approvals/supply": { item: Item; obstacle: string | null };
  "audit/verify": Verdict;
  "jobs/submit": Job;
  "jobs/pause": Job;
  "jobs/resume": Job;
  "jobs/cancel": Job;
  "jobs/retry": Job;
  "jobs/reconcile": Job;
  "jobs/message": Job;
  "tokens/createForSubject": CreatedToken;
  "tokens/revoke": Token;
  [route: `vault/get/${number}`]: Item & Partial<Envelope> & { secrets?: Secrets };
  [route: `vault/${"patch" | "delete"}/${number}`]: Item;
  "vault/create": Item;
  "vault/createPlain": Item;
  "vault/patchPlain": Item;
  "vault/import": List<number> & { plain: string[] };
  "vault/history/restore": Item;
  "vault/crypto/get": MasterState;
  "vault/crypto/init": unknown;
  "vault/crypto/change": unknown;
  "vault/openings/offer": { lease: string };
  "vault/openings/answer": List<Opening>;
}
