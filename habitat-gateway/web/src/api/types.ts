// Generated from web/openapi.json by `npm run build`. Do not edit.

import type * as json from "./json";

/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Scope".
 */
export type Scope = "tools" | "read" | "submit" | "control" | "vault" | "admin" | "full";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "TrafficKind".
 */
export type TrafficKind = ("lookup" | "connection" | "request" | "signature") | "visit";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ChangeKind".
 */
export type ChangeKind = "added" | "modified" | "deleted";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ApprovalKind".
 */
export type ApprovalKind = "held_back" | "item" | "host" | "secret" | "tools" | "permission" | "push";
/**
 * How an item's value serves a command.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Delivery".
 */
export type Delivery = "injected" | "brokered" | "ssh_agent" | "postgres" | "aws";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Allowance".
 */
export type Allowance = "once" | "timed";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Library".
 */
export type Library = "user" | "agent";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ItemType".
 */
export type ItemType = "login" | "secure_note" | "card" | "identity" | "custom";
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Decision".
 */
export type Decision = "allow" | "deny";

export interface Routes {
  get: {
    "health/probe": {
      response: Health;
    };
    echo: {
      response: Echo;
    };
    "openapi.json": {
      response: unknown;
    };
    "tools/list": {
      response: ToolInfoList;
    };
    "tokens/listForSubject": {
      response: TokenInfoList;
    };
    "audit/list": {
      response: AuditRecordList;
    };
    "audit/get/{id}": {
      response: AuditDetail;
    };
    "audit/export": {
      response: AuditDetailList;
    };
    "audit/running": {
      response: AuditRecordList;
    };
    "audit/commands": {
      response: CallCommandList;
    };
    "audit/counts": {
      response: CallCountList;
    };
    "changes/list": {
      response: ChangingCallList;
    };
    "changes/get": {
      response: Changes;
    };
    "jobs/list": {
      response: JobList;
    };
    "jobs/get/{id}": {
      response: JobWithJobContent;
    };
    "approvals/list": {
      response: ApprovalList;
    };
    "processes/list": {
      response: ProcessInfoList;
    };
    "profiles/list": {
      response: ResolvedProfileList;
    };
    "status/get": {
      response: Status;
    };
    "vault/list": {
      response: ItemList;
    };
    "vault/search": {
      response: ItemList;
    };
    "vault/history/list": {
      response: RevisionList;
    };
    "mcpServers/list": {
      response: HostedServerList;
    };
    "config/get": {
      response: json.Sections;
    };
  };
  post: {
    echo: {
      response: Echo;
    };
    "tools/call": {
      request: {
        name: string;
        /**
         * An object, as the tool's `input_schema` in tools.list describes it.
         */
        arguments?: {
          [k: string]: unknown;
        };
        /**
         * If absent, the token's own conversation.
         */
        conversation_id?: string | null;
        /**
         * If absent, the token's default profile.
         */
        profile?: string | null;
      };
      response: ToolResult;
    };
    "conversations/create": {
      request: {
        capability_mask?: CapabilityMask | null;
      };
      response: Conversation;
    };
    "conversations/close": {
      request: {
        conversation_id: string;
      };
      response: Done;
    };
    "tokens/createForSubject": {
      request: {
        /**
         * The subject: 1 for the owner, 2 for an agent.
         */
        id: number;
        name: string;
        /**
         * If empty: `full` for the owner, and `tools read submit control` for an agent.
         */
        scopes?: Scope[];
        /**
         * The profiles that it may use; the first is its default. If empty, only its workspace's.
         */
        profiles?: string[];
        /**
         * An absolute path without links. If absent, the workspace of the token that asks.
         */
        workspace?: string | null;
        /**
         * A lifetime such as `30d` or `12h`. If absent, it lasts until it is revoked.
         */
        expires?: string | null;
      };
      response: CreatedToken;
    };
    "tokens/revoke": {
      request: {
        id: number;
      };
      response: TokenInfo;
    };
    "audit/verify": {
      request: {};
      response: Verdict;
    };
    "changes/undo": {
      request: {
        workspace?: string | null;
        call?: number | null;
        since?: string | null;
        conversation_id?: string | null;
        job?: number | null;
        /**
         * Only these files and folders.
         */
        paths?: string[];
        /**
         * Says what would be done, and does nothing.
         */
        dry_run?: boolean;
        /**
         * Also restores what has changed again since.
         */
        force?: boolean;
      };
      response: Restored;
    };
    "changes/redo": {
      /**
       * Takes the last undo back.
       */
      request: {
        workspace?: string | null;
        dry_run?: boolean;
      };
      response: Restored;
    };
    "jobs/submit": {
      request: {
        /**
         * For the `command` worker: a line, split as a shell would quote it, or a list of words.
         */
        command?: string | string[] | null;
        /**
         * For a worker that is an agent.
         */
        prompt?: string | null;
        /**
         * It chooses the worker. Default: the caller's.
         */
        profile?: string | null;
        /**
         * Have a shell run the line.
         */
        shell?: boolean;
        /**
         * Inside the workspace.
         */
        workdir?: string | null;
        /**
         * In seconds, not counting pauses. Default: none.
         */
        timeout?: number | null;
        /**
         * Vault items for its environment.
         */
        secrets?: SecretUse[];
        /**
         * Only for the owner: the chat worker takes the prompt, whatever the profile's worker is.
         */
        chat?: boolean;
        /**
         * Narrows the tools that its worker may call.
         */
        capability_mask?: CapabilityMask | null;
        /**
         * The same key with the same arguments gives the same job again, and starts nothing.
         */
        idempotency_key?: string | null;
      };
      response: Job;
    };
    "jobs/submitAsOwner": {
      request: {
        /**
         * For the `command` worker: a line, split as a shell would quote it, or a list of words.
         */
        command?: string | string[] | null;
        /**
         * For a worker that is an agent.
         */
        prompt?: string | null;
        /**
         * It chooses the worker. Default: the caller's.
         */
        profile?: string | null;
        /**
         * Have a shell run the line.
         */
        shell?: boolean;
        /**
         * Inside the workspace.
         */
        workdir?: string | null;
        /**
         * In seconds, not counting pauses. Default: none.
         */
        timeout?: number | null;
        /**
         * Vault items for its environment.
         */
        secrets?: SecretUse[];
        /**
         * Only for the owner: the chat worker takes the prompt, whatever the profile's worker is.
         */
        chat?: boolean;
        /**
         * Narrows the tools that its worker may call.
         */
        capability_mask?: CapabilityMask | null;
        /**
         * The same key with the same arguments gives the same job again, and starts nothing.
         */
        idempotency_key?: string | null;
      };
      response: Job;
    };
    "jobs/pause": {
      request: {
        id: number | string;
      };
      response: JobWithWarning;
    };
    "jobs/message": {
      request: {
        id: number | string;
        /**
         * What the worker is to do next.
         */
        message: string;
        /**
         * Narrows the worker's tools from this message on.
         */
        capability_mask?: CapabilityMask | null;
        /**
         * The same key with the same text sends nothing again.
         */
        idempotency_key?: string | null;
      };
      response: Job;
    };
    "jobs/resume": {
      request: {
        id: number | string;
      };
      response: JobWithWarning;
    };
    "jobs/cancel": {
      request: {
        id: number | string;
      };
      response: JobWithWarning;
    };
    "jobs/retry": {
      request: {
        id: number | string;
      };
      response: JobWithWarning;
    };
    "jobs/reconcile": {
      request: {
        id: number | string;
        /**
         * What the interrupted work was found to have come to.
         */
        outcome: "succeeded" | "failed";
        /**
         * How that is known.
         */
        note?: string | null;
      };
      response: Job;
    };
    "approvals/decide": {
      request: {
        id: number;
        decision: Decision;
        /**
         * Allow the item or host to this caller, workspace and profile for a span such as `15m`, up to a day.
         */
        for?: string | null;
        /**
         * Grant the item or host to the workspace until the grant is removed.
         */
        always?: boolean;
      };
      response: Done;
    };
    "approvals/supply": {
      request: {
        /**
         * The approval's.
         */
        id: number;
        item: CreatePlain;
        /**
         * The owner has chosen the title, so that a profile's `allow` and `attach` may match it.
         */
        is_owners_title?: boolean;
      };
      response: SuppliedSecret;
    };
    "console/signIn": {
      request: {
        /**
         * From the link that `anima console` gives.
         */
        code: string;
      };
      response: CreatedToken;
    };
    "processes/stop": {
      /**
       * Ends a running call with all its processes.
       */
      request: {
        id: number;
      };
      response: Done;
    };
    "vault/get/{id}": {
      request: {
        id?: number | string;
        /**
         * Default: true.
         */
        include_secrets?: boolean | null;
      };
      response: WholeItem;
    };
    "vault/reveal": {
      /**
       * One page of whole items, for an export or to compare an import with.
       */
      request: {
        library: Library;
        /**
         * Up to 200. If there are none, every item is meant.
         */
        titles: string[];
        /**
         * Earlier versions, in place of the current ones.
         */
        revisions?: boolean;
        /**
         * The id and version of the last item of the previous page.
         *
         * @minItems 2
         * @maxItems 2
         */
        after?: number[];
      };
      response: WholeItemList;
    };
    "vault/create": {
      request: {
        secrets_enc: string;
        dek_wrapped: string;
        /**
         * The names of the fields in `secrets_enc`. Default: password.
         */
        fields?: string[] | null;
        /**
         * Of the master key. With it, an envelope from before a password change is refused.
         */
        salt?: string | null;
        item_type?: ItemType | null;
        title: string | null;
        /**
         * Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
         */
        url?: string | null;
        uris?: string[] | null;
        username?: string | null;
        tags?: string[] | null;
        env_name?: string | null;
        plain?: boolean | null;
        /**
         * Each is HOST or HOST:PORT.
         */
        hosts?: string[] | null;
        /**
         * If absent, an item is brokered when it gets its first host, and injected when it loses its last.
         */
        delivery?: Delivery | null;
        header?: string | null;
        query?: string | null;
        in_path?: boolean | null;
        body_field?: string | null;
        /**
         * Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
         * token's own.
         */
        workspaces?: string[] | null;
        /**
         * Agents in every workspace may.
         */
        everywhere?: boolean | null;
        /**
         * If given, it must be the route's own.
         */
        library?: Library | null;
      };
      response: Item;
    };
    "vault/patch/{id}": {
      request: {
        id?: number | string;
        /**
         * If given, the item must still have this version.
         */
        version?: number | null;
        secrets_enc?: string | null;
        dek_wrapped?: string | null;
        /**
         * The names of the fields in `secrets_enc`. Default: those that it had.
         */
        fields?: string[] | null;
        /**
         * Those of them that have changed, for its history. Default: `secrets`.
         */
        changed_fields?: string[] | null;
        /**
         * Of the master key. With it, an envelope from before a password change is refused.
         */
        salt?: string | null;
        item_type?: ItemType | null;
        title?: string | null;
        /**
         * Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
         */
        url?: string | null;
        uris?: string[] | null;
        username?: string | null;
        tags?: string[] | null;
        env_name?: string | null;
        plain?: boolean | null;
        /**
         * Each is HOST or HOST:PORT.
         */
        hosts?: string[] | null;
        /**
         * If absent, an item is brokered when it gets its first host, and injected when it loses its last.
         */
        delivery?: Delivery | null;
        header?: string | null;
        query?: string | null;
        in_path?: boolean | null;
        body_field?: string | null;
        /**
         * Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
         * token's own.
         */
        workspaces?: string[] | null;
        /**
         * Agents in every workspace may.
         */
        everywhere?: boolean | null;
        /**
         * If given, it must be the route's own.
         */
        library?: Library | null;
      };
      response: Item;
    };
    "vault/createPlain": {
      request: {
        secrets?: Secrets;
        item_type?: ItemType | null;
        title: string | null;
        /**
         * Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
         */
        url?: string | null;
        uris?: string[] | null;
        username?: string | null;
        tags?: string[] | null;
        env_name?: string | null;
        plain?: boolean | null;
        /**
         * Each is HOST or HOST:PORT.
         */
        hosts?: string[] | null;
        /**
         * If absent, an item is brokered when it gets its first host, and injected when it loses its last.
         */
        delivery?: Delivery | null;
        header?: string | null;
        query?: string | null;
        in_path?: boolean | null;
        body_field?: string | null;
        /**
         * Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
         * token's own.
         */
        workspaces?: string[] | null;
        /**
         * Agents in every workspace may.
         */
        everywhere?: boolean | null;
        /**
         * If given, it must be the route's own.
         */
        library?: Library | null;
      };
      response: Item;
    };
    "vault/patchPlain": {
      request: {
        id: number | string;
        /**
         * If given, the item must still have this version.
         */
        version?: number | null;
        secrets?: Secrets;
        item_type?: ItemType | null;
        title?: string | null;
        /**
         * Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
         */
        url?: string | null;
        uris?: string[] | null;
        username?: string | null;
        tags?: string[] | null;
        env_name?: string | null;
        plain?: boolean | null;
        /**
         * Each is HOST or HOST:PORT.
         */
        hosts?: string[] | null;
        /**
         * If absent, an item is brokered when it gets its first host, and injected when it loses its last.
         */
        delivery?: Delivery | null;
        header?: string | null;
        query?: string | null;
        in_path?: boolean | null;
        body_field?: string | null;
        /**
         * Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
         * token's own.
         */
        workspaces?: string[] | null;
        /**
         * Agents in every workspace may.
         */
        everywhere?: boolean | null;
        /**
         * If given, it must be the route's own.
         */
        library?: Library | null;
      };
      response: Item;
    };
    "vault/delete/{id}": {
      request: {
        id?: number | string;
      };
      response: Item;
    };
    "vault/history/restore": {
      request: {
        id: number | string;
        revision_index: number;
      };
      response: Item;
    };
    "vault/crypto/get": {
      request: {
        /**
         * Also give the wrapped key of every User item and revision, as a password change needs.
         */
        include_keys?: boolean;
      };
      response: MasterState;
    };
    "vault/crypto/init": {
      request: {
        /**
         * 16 to 64 random bytes, new with each password.
         */
        salt: string;
        /**
         * A fixed text, sealed under the master key.
         */
        verifier: string;
        kdf?: Kdf;
      };
      response: Done;
    };
    "vault/crypto/change": {
      request: {
        /**
         * The salt that the keys were read with. With it, a change that another has overtaken is refused.
         */
        old_salt?: string | null;
        salt: string;
        verifier: string;
        kdf?: Kdf;
        /**
         * Every key of vault.crypto.get, under the new master key.
         */
        rewrapped: ItemKey[];
      };
      response: Done;
    };
    "vault/import": {
      request: {
        /**
         * Each as vault.createPlain takes it.
         */
        agent?: CreatePlain[];
        /**
         * Each as vault.create takes it.
         */
        user?: CreateSealed[];
        /**
         * Of the master key.
         */
        salt?: string | null;
        /**
         * For each entry, those of `agent` first: null, or the item that it replaces whole.
         */
        replaces?: (Replaced | null)[];
      };
      response: Imported;
    };
    "vault/lock": {
      /**
       * Tells the key-holder and every console to forget the master key.
       */
      request: {};
      response: Locked;
    };
    "vault/openings/offer": {
      /**
       * As `OfferToOpen`, for a client without a connection of its own.
       */
      request: {
        /**
         * Of the master key.
         */
        salt: string;
      };
      response: Lease;
    };
    "vault/openings/answer": {
      /**
       * Answers the last openings, and waits up to 20 s for more. Ask again at once, also after an empty list.
       */
      request: {
        lease: string;
        answers?: OpeningAnswer[];
      };
      response: OpeningList;
    };
    "mcpServers/check": {
      /**
       * Starts a server in the caller's workspace, reads its tools, and stops it.
       */
      request: {
        name: string;
      };
      response: HostedServer;
    };
    "config/patchSection": {
      request: {
        section: "mcp_servers" | "acp_agents" | "llm";
        /**
         * A JSON merge patch: objects merge, and null removes.
         */
        patch: {
          [k: string]: unknown;
        };
      };
      response: StoredSection;
    };
    "config/replaceSection": {
      request: {
        section: "mcp_servers" | "acp_agents" | "llm";
        value: unknown;
      };
      response: StoredSection;
    };
  };
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Health".
 */
export interface Health {
  /**
   * Always `ok`: a service that cannot serve answers 503.
   */
  status: string;
  version: string;
  /**
   * Whether the request came with a valid token.
   */
  authed: boolean;
}
/**
 * The request as it arrived, which shows what a proxy does to it.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Echo".
 */
export interface Echo {
  method: string;
  path: string;
  query: string | null;
  /**
   * Credentials read `***`.
   */
  headers: {
    [k: string]: string[];
  };
  body: string;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ToolInfoList".
 */
export interface ToolInfoList {
  items: ToolInfo[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ToolInfo".
 */
export interface ToolInfo {
  name: string;
  description: string;
  /**
   * A JSON Schema of the arguments.
   */
  input_schema: {
    [k: string]: unknown;
  };
  read_only: boolean;
  destructive: boolean;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "TokenInfoList".
 */
export interface TokenInfoList {
  items: TokenInfo[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "TokenInfo".
 */
export interface TokenInfo {
  id: number;
  subject_id: number;
  name: string;
  /**
   * The token's first, public part.
   */
  prefix: string;
  scopes: Scope[];
  profiles: string[];
  workspace: string | null;
  created_at: string;
  expires_at: string | null;
  /**
   * Right to within a minute.
   */
  last_used_at: string | null;
  revoked_at: string | null;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "AuditRecordList".
 */
export interface AuditRecordList {
  items: AuditRecord[];
}
/**
 * One call or one change, without its input and output.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "AuditRecord".
 */
export interface AuditRecord {
  id: number;
  /**
   * Which of the services that share the store has made it.
   */
  service: number;
  at: string;
  /**
   * `call`, or a change such as `token.created` or `item.revealed`.
   */
  kind: string;
  /**
   * `owner`, `agent` (MCP on stdio), `worker` (the agent of a job of the owner's), `service` or `token:ID`.
   */
  principal: string;
  workspace: string | null;
  conversation_id: string | null;
  /**
   * For a call: `tool`, `profile` and the ids of its `items`. For a change: what it changed.
   */
  facts: json.AuditFacts | null;
  /**
   * For a call: its masked command or, for a tool without one, its path, pattern or the like. One of more than
   * 1,000 characters is cut there, and ends in `…`.
   */
  command: string | null;
  /**
   * For a call: `running`, `succeeded`, `failed`, `refused`, `pending`, `timed_out`, `stopped` or `interrupted`.
   */
  status: string | null;
  exit_code: number | null;
  duration_ms: number | null;
  /**
   * How many things a call that has ended was denied.
   */
  denials: number;
}
/**
 * A record with its masked input and output. Bytes that are not UTF-8 read as U+FFFD.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "AuditDetail".
 */
export interface AuditDetail {
  record: AuditRecord;
  input: json.JsonObject | null;
  /**
   * How the call ended.
   */
  result: json.CallResult | null;
  stdin: string;
  stdout: string;
  stderr: string;
  /**
   * A later page may repeat a `number`, and then has its final state.
   */
  network: Traffic[];
  /**
   * Those of a worker. A later page may repeat a `number`, and then has its output.
   */
  tool_calls: WorkerToolCall[];
  /**
   * Set while more output follows.
   */
  next_after: number | null;
  /**
   * `audit.keep_days` or `audit.max_mb` has removed some or all of its input and output.
   */
  pruned: boolean;
}
/**
 * One connection, request, signature or refused lookup. Its texts are masked.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Traffic".
 */
export interface Traffic {
  /**
   * Counts within its call. What lasts is reported as it starts and again as it ends, under one number.
   */
  number: number;
  at: string;
  kind: TrafficKind;
  /**
   * `HOST`, `HOST:PORT` or a socket's path; for a signature, what it is for.
   */
  target: string;
  method: string | null;
  /**
   * Without the query.
   */
  path: string | null;
  status: number | null;
  /**
   * Bytes from the jail; for a request, those of its body.
   */
  sent: number;
  received: number;
  /**
   * The vault items that were used.
   */
  items: number[];
  /**
   * Why it was refused, or could not be carried.
   */
  refused: string | null;
}
/**
 * A worker's call of one of its own tools, as the worker has told it.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "WorkerToolCall".
 */
export interface WorkerToolCall {
  /**
   * From 1, in the order that they began.
   */
  number: number;
  name: string;
  status: ("running" | "succeeded" | "failed") | "unknown";
  input: unknown;
  output: unknown;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "AuditDetailList".
 */
export interface AuditDetailList {
  items: AuditDetail[];
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CallCommandList".
 */
export interface CallCommandList {
  items: CallCommand[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CallCommand".
 */
export interface CallCommand {
  id: number;
  /**
   * The start of its command, or else of its code, path or title. It is masked.
   */
  command: string;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CallCountList".
 */
export interface CallCountList {
  items: CallCount[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CallCount".
 */
export interface CallCount {
  /**
   * When the step begins.
   */
  at: string;
  calls: number;
  /**
   * Those of them that were refused, or were denied something.
   */
  denied: number;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ChangingCallList".
 */
export interface ChangingCallList {
  items: ChangingCall[];
}
/**
 * A call during which something changed.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ChangingCall".
 */
export interface ChangingCall {
  call_id: number;
  at: string;
  /**
   * As in its audit record.
   */
  command: string | null;
  added: number;
  modified: number;
  deleted: number;
  undone: boolean;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Changes".
 */
export interface Changes {
  workspace: string;
  /**
   * The call or agent session that was chosen, if it is a single one.
   */
  call: number | null;
  /**
   * All the calls that were running while these changes were made.
   */
  calls: number[];
  /**
   * When the first of them began.
   */
  from: string | null;
  /**
   * When the last change was recorded.
   */
  to: string | null;
  /**
   * Such as `2 modified, 1 deleted`, for all pages together.
   */
  summary: string;
  items: FileChange[];
  /**
   * Set while more items follow.
   */
  next_offset: number | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "FileChange".
 */
export interface FileChange {
  /**
   * From the workspace's root. A folder is listed only if nothing in it is. All changes inside a `.git` are one item.
   */
  path: string;
  change: ChangeKind;
  /**
   * What has happened in a repository, to a mode or to a link, or why undo does not cover the path.
   */
  detail: string | null;
  /**
   * Set for a file that holds commands, such as `runs at the next build`.
   */
  runs_later: string | null;
  /**
   * Whether undo can take it back.
   */
  covered: boolean;
  undone: boolean;
  /**
   * The hunks of a unified diff without secrets, or a note in parentheses that says why there are none.
   */
  diff: string | null;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "JobList".
 */
export interface JobList {
  items: Job[];
}
/**
 * A job, without what it was given and what it printed.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Job".
 */
export interface Job {
  id: number;
  status: ("queued" | "running" | "paused" | "succeeded" | "failed" | "timed_out" | "canceled") | "interrupted";
  /**
   * Whose it is: `owner`, `agent` (MCP on stdio) or `token:ID`.
   */
  principal: string;
  workspace: string;
  profile: string;
  worker: string;
  created_at: string;
  updated_at: string;
  /**
   * Oldest first.
   */
  attempts: Attempt[];
  /**
   * Counts its changes.
   */
  revision: number;
  /**
   * How many follow-up messages it has been sent.
   */
  message_count: number;
  /**
   * Which of them its newest or next attempt is about. 0 is what was submitted.
   */
  message: number;
  /**
   * The worker's own id of its conversation.
   */
  conversation: string | null;
  /**
   * Which of the services that share the store it was submitted to.
   */
  service: number;
  /**
   * Who has asked another service to end it, until that one has.
   */
  cancel_asked_by: string | null;
}
/**
 * One run of a job.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Attempt".
 */
export interface Attempt {
  /**
   * From 1. It is the fence: only the newest attempt can end its job.
   */
  number: number;
  status: ("queued" | "running" | "paused" | "succeeded" | "failed" | "timed_out" | "canceled") | "interrupted";
  /**
   * Its audit record.
   */
  call_id: number;
  started_at: string;
  ended_at: string | null;
  exit_code: number | null;
  /**
   * Why a worker that is an agent has failed, if the cause is one of these.
   */
  failure: (("missing_program" | "logged_out" | "quota" | "max_turns") | "cut_off") | null;
  /**
   * The follow-up message that it was about. 0 is what was submitted.
   */
  message: number;
  /**
   * The service that has run it.
   */
  service: number;
  /**
   * What an interrupted attempt was later found to have come to.
   */
  finding: Finding | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Finding".
 */
export interface Finding {
  outcome: "succeeded" | "failed";
  by: string;
  /**
   * The audit record that holds the note.
   */
  record: number;
}
/**
 * What a route or a tool gives of a job, with its members at the top.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "JobWithJobContent".
 */
export interface JobWithJobContent {
  id: number;
  status: ("queued" | "running" | "paused" | "succeeded" | "failed" | "timed_out" | "canceled") | "interrupted";
  /**
   * Whose it is: `owner`, `agent` (MCP on stdio) or `token:ID`.
   */
  principal: string;
  workspace: string;
  profile: string;
  worker: string;
  created_at: string;
  updated_at: string;
  /**
   * Oldest first.
   */
  attempts: Attempt[];
  /**
   * Counts its changes.
   */
  revision: number;
  /**
   * How many follow-up messages it has been sent.
   */
  message_count: number;
  /**
   * Which of them its newest or next attempt is about. 0 is what was submitted.
   */
  message: number;
  /**
   * The worker's own id of its conversation.
   */
  conversation: string | null;
  /**
   * Which of the services that share the store it was submitted to.
   */
  service: number;
  /**
   * Who has asked another service to end it, until that one has.
   */
  cancel_asked_by: string | null;
  /**
   * What was submitted, masked.
   */
  input: json.JsonObject | null;
  /**
   * Its follow-up messages, masked.
   */
  messages: string[];
  /**
   * How the attempt ended. An agent's last words are in `answer`.
   */
  result: json.CallResult | null;
  /**
   * Without their inputs and outputs, which the attempt's audit record has.
   */
  tool_calls: WorkerToolCall[];
  /**
   * Stdout and stderr in the order that they came, masked, from `offset`.
   */
  output: string;
  offset: number;
  next_offset: number;
  total_bytes: number;
  /**
   * `audit.keep_days` or `audit.max_mb` has removed output of this attempt.
   */
  pruned: boolean;
  /**
   * Why a queued job does not start, other than its turn.
   */
  waiting_for: string | null;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ApprovalList".
 */
export interface ApprovalList {
  items: Approval[];
}
/**
 * Something that waits for the owner's yes or no. It has either `change` or `request`.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Approval".
 */
export interface Approval {
  id: number;
  kind: ApprovalKind;
  created_at: string;
  /**
   * Absent where no command has started.
   */
  call_id: number | null;
  workspace: string;
  change: HeldBackChange | null;
  request: ApprovalRequest | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "HeldBackChange".
 */
export interface HeldBackChange {
  path: string;
  reason: string;
  /**
   * What accepting it would change, as a unified diff.
   */
  diff: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ApprovalRequest".
 */
export interface ApprovalRequest {
  /**
   * As in the audit.
   */
  principal: string;
  /**
   * The token's name, if a token asks.
   */
  token_name: string | null;
  profile: string;
  tool: string;
  /**
   * All of them, masked. The caller wrote them.
   */
  arguments: json.JsonObject;
  /**
   * The items that it asks for. With a host: those that the command already has.
   */
  items: AskedItem[];
  host: string | null;
  push: Push | null;
  /**
   * What else a yes means.
   */
  warning: string;
  /**
   * How it was allowed, if it was.
   */
  allowed: Allowance | null;
  expires_at: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "AskedItem".
 */
export interface AskedItem {
  id: number;
  title: string;
  delivery: Delivery;
  hosts: string[];
}
/**
 * An update of a remote's default branch that may drop commits. The command chose these texts.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Push".
 */
export interface Push {
  host: string;
  /**
   * The repository's path at the host.
   */
  repository: string;
  branch: string;
  /**
   * The commit that the branch is at.
   */
  old: string;
  /**
   * Absent if the push deletes the branch.
   */
  new: string | null;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ProcessInfoList".
 */
export interface ProcessInfoList {
  items: ProcessInfo[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ProcessInfo".
 */
export interface ProcessInfo {
  pid: number;
  parent: number;
  /**
   * 0 for the supervisor.
   */
  depth: number;
  role: string;
  /**
   * A role's title, or a command's program without its arguments.
   */
  title: string;
  call: number | null;
  /**
   * Resident, so pages that the processes share count in each.
   */
  memory_bytes: number;
  /**
   * Of `no-capabilities`, `no-new-privs`, `seccomp` and `namespaces`. The kernel does not show Landlock.
   */
  confinement: string[];
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ResolvedProfileList".
 */
export interface ResolvedProfileList {
  items: ResolvedProfile[];
}
/**
 * A profile with all that it inherits.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ResolvedProfile".
 */
export interface ResolvedProfile {
  name: string;
  /**
   * What carries out its jobs.
   */
  worker: string;
  /**
   * The folders that have it by default.
   */
  workspaces: string[];
  /**
   * The built-in tools that it may call.
   */
  tools: string[];
  /**
   * Those that it may not.
   */
  denied_tools: string[];
  read: string[];
  write: string[];
  hide: string[];
  /**
   * The names of its variables.
   */
  env: string[];
  /**
   * Those that it takes from the caller.
   */
  pass_env: string[];
  devices: string[];
  /**
   * If absent, the whole Agent library.
   */
  secrets_allow: string[] | null;
  secrets_ask: string[];
  secrets_deny: string[];
  secrets_attach: string[];
  hosts: ResolvedHost[];
  /**
   * The owner is asked about other hosts.
   */
  asks_for_hosts: boolean;
  host_ports: number[];
  host_sockets: string[];
  /**
   * Each is HOST_PORT:JAIL_PORT.
   */
  publish: string[];
  /**
   * Whether what its calls change can be undone.
   */
  checkpoints: boolean;
  memory_mb: number;
  processes: number;
  tmp_mb: number;
  calls_per_minute: number;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ResolvedHost".
 */
export interface ResolvedHost {
  host: string;
  /**
   * If absent, any, as for `paths` and `push`.
   */
  methods: string[] | null;
  paths: string[] | null;
  push: string[] | null;
  connect: string | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Status".
 */
export interface Status {
  version: string;
  /**
   * Its number among the services that share its store.
   */
  service: number;
  /**
   * The supervisor's process id.
   */
  pid: number;
  /**
   * Absent for a service that a command started on demand.
   */
  url: string | null;
  /**
   * Absent unless `http.tls` is enabled.
   */
  tls_url: string | null;
  /**
   * Absent unless `http.proxy_port` is set.
   */
  proxy_url: string | null;
  started_at: string;
  /**
   * `full` or `reduced`. Absent if no call can run.
   */
  jail: string | null;
  /**
   * Whether cgroups enforce the limits on memory and processes. If not, a watchdog does.
   */
  has_cgroups: boolean;
  running_calls: number;
  ready_runners: number;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ItemList".
 */
export interface ItemList {
  items: Item[];
}
/**
 * A vault item, without its values.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Item".
 */
export interface Item {
  id: number;
  /**
   * Grows by one with each change.
   */
  version: number;
  library: Library;
  item_type: ItemType;
  title: string;
  /**
   * Where it is used.
   */
  url: string | null;
  /**
   * Further addresses.
   */
  uris: string[];
  username: string | null;
  tags: string[];
  /**
   * The variable that a call gets when it names none.
   */
  env_name: string | null;
  /**
   * The names of its secret fields.
   */
  fields: string[];
  /**
   * Its values are not masked.
   */
  plain: boolean;
  created_at: string;
  updated_at: string;
  /**
   * What a call that uses it may connect to.
   */
  hosts: string[];
  delivery: Delivery;
  /**
   * The header that carries it, besides `Authorization`.
   */
  header: string | null;
  /**
   * The query parameter that carries it.
   */
  query: string | null;
  /**
   * A URL's path carries it.
   */
  in_path: boolean;
  /**
   * The field of a form or a JSON body that carries it. `a.b` is also `b` inside the JSON object `a`.
   */
  body_field: string | null;
  /**
   * The token whose tool made it, and which may change it until the owner has.
   */
  made_by: string | null;
  /**
   * An agent chose the title, so a profile's `allow` and `attach` do not match it.
   */
  has_agents_title: boolean;
  /**
   * An agent chose the tags, so `tag:T` does not match them.
   */
  has_agents_tags: boolean;
  /**
   * Where agents may use an Agent item unasked, linked worktrees included.
   */
  workspaces: string[];
  /**
   * They may in every workspace.
   */
  everywhere: boolean;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "RevisionList".
 */
export interface RevisionList {
  items: Revision[];
}
/**
 * An item as it was before a change.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Revision".
 */
export interface Revision {
  /**
   * 0 is the newest.
   */
  revision_index: number;
  /**
   * When the change was made.
   */
  captured_at: string;
  /**
   * What that change changed.
   */
  changed_fields: string[];
  item: Item;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "HostedServerList".
 */
export interface HostedServerList {
  items: HostedServer[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "HostedServer".
 */
export interface HostedServer {
  name: string;
  /**
   * `stdio` or `http`.
   */
  transport: string;
  status: ("disabled" | "running") | "idle" | "failed" | "awaiting_approval" | "denied";
  /**
   * As they were approved. Absent until it has first been started.
   */
  tools: ToolInfo[] | null;
  /**
   * One for each conversation that uses it.
   */
  processes: ServerProcess[];
  /**
   * Why it last failed, with the end of what it printed, unless it has worked since.
   */
  error: string | null;
  /**
   * The request that its changed tools wait for.
   */
  approval_id: number | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ServerProcess".
 */
export interface ServerProcess {
  /**
   * Its audit record, which has its stderr and its connections.
   */
  call_id: number;
  workspace: string;
  conversation_id: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ToolResult".
 */
export interface ToolResult {
  /**
   * The id of the call's audit record.
   */
  call_id: number;
  is_error: boolean;
  /**
   * What a model reads.
   */
  text: string;
  /**
   * The same, structured. A picture from `file_read` is `image: {mime_type, data}`, in Base64. A hosted tool has
   * `structured_content`, and MCP's blocks for pictures, sound and files in `attachments`.
   */
  result: {
    [k: string]: unknown;
  };
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CapabilityMask".
 */
export interface CapabilityMask {
  /**
   * Profiles whose tool lists narrow the conversation.
   */
  presets: string[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Conversation".
 */
export interface Conversation {
  conversation_id: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Done".
 */
export interface Done {
  ok: boolean;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CreatedToken".
 */
export interface CreatedToken {
  token: TokenInfo;
  /**
   * Shown this once; only its hash is stored.
   */
  plaintext: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Verdict".
 */
export interface Verdict {
  /**
   * How many entries were found sound.
   */
  entries: number;
  /**
   * In order, and at most a hundred.
   */
  bad: BadEntry[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "BadEntry".
 */
export interface BadEntry {
  id: number;
  problem: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Restored".
 */
export interface Restored {
  changes: Changes;
  left: LeftAlone[];
  /**
   * False if something in `left` is not as it was, other than a folder that a build makes.
   */
  complete: boolean;
  warnings: string[];
}
/**
 * A path that was not restored.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "LeftAlone".
 */
export interface LeftAlone {
  path: string;
  reason: string;
  /**
   * Whether `force` would restore it.
   */
  conflict: boolean;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "SecretUse".
 */
export interface SecretUse {
  /**
   * The item's id or title.
   */
  id: number | string;
  /**
   * The variable to set. Default: the item's own, or its title in upper case.
   */
  env_name?: string | null;
  /**
   * Default: password. Also notes, username, totp (the current code), card.X, identity.X or a custom field.
   */
  field?: string | null;
  /**
   * The library that the item is in.
   */
  subject_kind?: Library | null;
}
/**
 * What a route or a tool gives of a job, with its members at the top.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "JobWithWarning".
 */
export interface JobWithWarning {
  id: number;
  status: ("queued" | "running" | "paused" | "succeeded" | "failed" | "timed_out" | "canceled") | "interrupted";
  /**
   * Whose it is: `owner`, `agent` (MCP on stdio) or `token:ID`.
   */
  principal: string;
  workspace: string;
  profile: string;
  worker: string;
  created_at: string;
  updated_at: string;
  /**
   * Oldest first.
   */
  attempts: Attempt[];
  /**
   * Counts its changes.
   */
  revision: number;
  /**
   * How many follow-up messages it has been sent.
   */
  message_count: number;
  /**
   * Which of them its newest or next attempt is about. 0 is what was submitted.
   */
  message: number;
  /**
   * The worker's own id of its conversation.
   */
  conversation: string | null;
  /**
   * Which of the services that share the store it was submitted to.
   */
  service: number;
  /**
   * Who has asked another service to end it, until that one has.
   */
  cancel_asked_by: string | null;
  warning: string | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CreatePlain".
 */
export interface CreatePlain {
  secrets?: Secrets;
  item_type?: ItemType | null;
  title: string | null;
  /**
   * Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
   */
  url?: string | null;
  uris?: string[] | null;
  username?: string | null;
  tags?: string[] | null;
  env_name?: string | null;
  plain?: boolean | null;
  /**
   * Each is HOST or HOST:PORT.
   */
  hosts?: string[] | null;
  /**
   * If absent, an item is brokered when it gets its first host, and injected when it loses its last.
   */
  delivery?: Delivery | null;
  header?: string | null;
  query?: string | null;
  in_path?: boolean | null;
  body_field?: string | null;
  /**
   * Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
   * token's own.
   */
  workspaces?: string[] | null;
  /**
   * Agents in every workspace may.
   */
  everywhere?: boolean | null;
  /**
   * If given, it must be the route's own.
   */
  library?: Library | null;
}
/**
 * An item's values. `totp` is a Base32 seed or an otpauth:// address. In a change, fields that are not named stay, and an empty value removes its field.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Secrets".
 */
export interface Secrets {
  password?: string | null;
  notes?: string | null;
  totp?: string | null;
  card?: {
    [k: string]: string | null;
  } | null;
  identity?: {
    [k: string]: string | null;
  } | null;
  custom_fields?:
    | {
        name: string;
        value: string | null;
      }[]
    | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "SuppliedSecret".
 */
export interface SuppliedSecret {
  item: Item;
  /**
   * What keeps the agent that asked from simply using it.
   */
  obstacle: string | null;
}
/**
 * A vault item, without its values.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "WholeItem".
 */
export interface WholeItem {
  id: number;
  /**
   * Grows by one with each change.
   */
  version: number;
  library: Library;
  item_type: ItemType;
  title: string;
  /**
   * Where it is used.
   */
  url: string | null;
  /**
   * Further addresses.
   */
  uris: string[];
  username: string | null;
  tags: string[];
  /**
   * The variable that a call gets when it names none.
   */
  env_name: string | null;
  /**
   * The names of its secret fields.
   */
  fields: string[];
  /**
   * Its values are not masked.
   */
  plain: boolean;
  created_at: string;
  updated_at: string;
  /**
   * What a call that uses it may connect to.
   */
  hosts: string[];
  delivery: Delivery;
  /**
   * The header that carries it, besides `Authorization`.
   */
  header: string | null;
  /**
   * The query parameter that carries it.
   */
  query: string | null;
  /**
   * A URL's path carries it.
   */
  in_path: boolean;
  /**
   * The field of a form or a JSON body that carries it. `a.b` is also `b` inside the JSON object `a`.
   */
  body_field: string | null;
  /**
   * The token whose tool made it, and which may change it until the owner has.
   */
  made_by: string | null;
  /**
   * An agent chose the title, so a profile's `allow` and `attach` do not match it.
   */
  has_agents_title: boolean;
  /**
   * An agent chose the tags, so `tag:T` does not match them.
   */
  has_agents_tags: boolean;
  /**
   * Where agents may use an Agent item unasked, linked worktrees included.
   */
  workspaces: string[];
  /**
   * They may in every workspace.
   */
  everywhere: boolean;
  /**
   * Of an Agent item.
   */
  secrets?: Secrets | null;
  secrets_enc?: string;
  dek_wrapped?: string;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "WholeItemList".
 */
export interface WholeItemList {
  items: WholeItem[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "MasterState".
 */
export interface MasterState {
  /**
   * Absent until a master password is set.
   */
  config: MasterLock | null;
  /**
   * Whether a client answers calls that need a User item.
   */
  unlocked: boolean;
  keys: ItemKey[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "MasterLock".
 */
export interface MasterLock {
  /**
   * 16 to 64 random bytes, new with each password.
   */
  salt: string;
  /**
   * A fixed text, sealed under the master key.
   */
  verifier: string;
  kdf: Kdf;
}
/**
 * The costs of Argon2id.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Kdf".
 */
export interface Kdf {
  memory_kib: number;
  iterations: number;
  parallelism: number;
}
/**
 * The key of one version of a User item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ItemKey".
 */
export interface ItemKey {
  id: number;
  version: number;
  dek_wrapped: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "CreateSealed".
 */
export interface CreateSealed {
  secrets_enc: string;
  dek_wrapped: string;
  /**
   * The names of the fields in `secrets_enc`. Default: password.
   */
  fields?: string[] | null;
  /**
   * Of the master key. With it, an envelope from before a password change is refused.
   */
  salt?: string | null;
  item_type?: ItemType | null;
  title: string | null;
  /**
   * Empty text removes it, as for `username`, `env_name`, `header`, `query` and `body_field`.
   */
  url?: string | null;
  uris?: string[] | null;
  username?: string | null;
  tags?: string[] | null;
  env_name?: string | null;
  plain?: boolean | null;
  /**
   * Each is HOST or HOST:PORT.
   */
  hosts?: string[] | null;
  /**
   * If absent, an item is brokered when it gets its first host, and injected when it loses its last.
   */
  delivery?: Delivery | null;
  header?: string | null;
  query?: string | null;
  in_path?: boolean | null;
  body_field?: string | null;
  /**
   * Whole paths of the workspaces whose agents may use an Agent item unasked. Default for a new item: the
   * token's own.
   */
  workspaces?: string[] | null;
  /**
   * Agents in every workspace may.
   */
  everywhere?: boolean | null;
  /**
   * If given, it must be the route's own.
   */
  library?: Library | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Replaced".
 */
export interface Replaced {
  id: number;
  /**
   * The item must still have it.
   */
  version: number;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Imported".
 */
export interface Imported {
  /**
   * The items' ids, those of the Agent items first.
   */
  items: number[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Locked".
 */
export interface Locked {
  was_unlocked: boolean;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Lease".
 */
export interface Lease {
  /**
   * It holds for as long as its token keeps asking for openings.
   */
  lease: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "OpeningAnswer".
 */
export interface OpeningAnswer {
  ticket: number;
  /**
   * The value, sealed to the vault-keeper.
   */
  sealed?: string | null;
  /**
   * Why there is none.
   */
  problem?: string | null;
}
/**
 * One page of a list. The next starts `after` the id of the last item.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "OpeningList".
 */
export interface OpeningList {
  items: Opening[];
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Opening".
 */
export interface Opening {
  ticket: number;
  wanted: Wanted;
  keepers_public_key: string;
}
/**
 * One field of one item, to be opened.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Wanted".
 */
export interface Wanted {
  item: Bound;
  field: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Bound".
 */
export interface Bound {
  binding: Binding;
  envelope: Envelope;
}
/**
 * What an envelope is bound to. It does not open with anything else.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Binding".
 */
export interface Binding {
  library: Library;
  /**
   * No part of a User item's envelope, which is sealed before the item has one.
   */
  item_id: number;
  hosts: string[];
  delivery: Delivery;
  header: string | null;
  query: string | null;
  in_path: boolean;
  body_field: string | null;
}
/**
 * An item's fields under a key of their own, and that key under its library's.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Envelope".
 */
export interface Envelope {
  secrets_enc: string;
  dek_wrapped: string;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "StoredSection".
 */
export interface StoredSection {
  section: "mcp_servers" | "acp_agents" | "llm";
  /**
   * As a read gives it.
   */
  value: {
    [k: string]: unknown;
  };
  /**
   * One for each literal that may be a secret, and so belongs in the vault.
   */
  warnings: string[];
}
/**
 * The body of every response that is not a success.
 *
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Failure".
 */
export interface Failure {
  error: {
    /**
     * Stable, for programs.
     */
    code: string;
    /**
     * The cause and, where there is one, the fix.
     */
    message: string;
    /**
     * True if the service stopped after it had begun the request. Check what happened before you repeat it.
     */
    outcome_unknown?: boolean | null;
    /**
     * With `outcome_unknown`: the audit record of the call that had started.
     */
    call_id?: number | null;
  };
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "Event".
 */
export interface Event {
  id: number;
  at: string;
  /**
   * Such as `job.queued`, `call`, `call.output`, `call.finished` or `item.added`.
   */
  kind: string;
  /**
   * The audit record that it is, or is a part of.
   */
  record: number;
  principal: string;
  workspace: string | null;
  facts: json.AuditFacts | null;
}
/**
 * This interface was referenced by `Routes`'s JSON-Schema
 * via the `definition` "ListAudit".
 */
export interface ListAudit {
  limit?: number | null;
  /**
   * Continue after this id, in the chosen order.
   */
  after?: number | null;
  newest_first?: boolean;
  /**
   * An absolute path without links.
   */
  workspace?: string | null;
  conversation_id?: string | null;
  job?: number | null;
  /**
   * What this token did.
   */
  token_id?: number | null;
  /**
   * The uses and changes of this vault item.
   */
  item?: number | null;
  since?: string | null;
  /**
   * Before this time.
   */
  until?: string | null;
  /**
   * What was refused, or was denied something.
   */
  denied?: boolean;
  /**
   * Only calls, and no changes.
   */
  calls?: boolean;
  /**
   * Only calls whose `command` has this text, in any letter case.
   */
  command?: string | null;
}
