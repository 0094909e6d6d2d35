// Looks up names for the tokens, items and commands that audit records give only by id.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { AuditRecord, Delivery, TokenInfo } from "../api/types";
import { link } from "../route";
import { api } from "../session";
import { useLoad } from "../ui/load";

export const Tokens = createContext<TokenInfo[]>([]);

const OTHERS: Record<string, string> = {
  owner: "you",
  agent: "an MCP agent",
  worker: "a job's agent",
  service: "the service",
};

/** A token's name is shown with its id, so that a chosen name cannot impersonate another caller. */
export function useCallerNames(): (principal: string) => string {
  const tokens = useContext(Tokens);
  return (principal) => {
    const token = tokens.find(({ id }) => principal === `token:${id}`);
    return token ? `${token.name} (token ${token.id})` : (OTHERS[principal] ?? principal);
  };
}

export function ItemLink({ id }: { id: number }) {
  const { value } = useLoad(String(id), () => api.post(`vault/get/${id}`, { include_secrets: false }));
  return (
    <a class="chip" href={link("vault", id)}>
      {value?.title ?? `item ${id}`}
    </a>
  );
}

export const DELIVERIES: Record<Delivery, string> = {
  injected: "Injected: the command gets the value itself",
  brokered: "Brokered: the command gets a placeholder",
  ssh_agent: "An ssh key: the command can sign with it",
  postgres: "A PostgreSQL URL: the command gets a placeholder for its password",
  aws: "An AWS key: the command signs with a placeholder",
};

const MOST_IDS = 200;
const MOST_REMEMBERED = 5000;
const commands = new Map<number, string>();

/** The start of each call's command, by its id. */
export async function commandsOf(calls: number[]): Promise<ReadonlyMap<number, string>> {
  const found = new Map(calls.flatMap((id) => (commands.has(id) ? [[id, commands.get(id) ?? ""]] : [])));
  const unknown = calls.filter((id) => !found.has(id));
  if (commands.size > MOST_REMEMBERED) commands.clear();
  for (let start = 0; start < unknown.length; start += MOST_IDS) {
    const { items } = await api.get("audit/commands", { ids: unknown.slice(start, start + MOST_IDS).join() });
    for (const { id, command } of items) for (const map of [commands, found]) map.set(id, command);
  }
  return found;
}

export async function withCommands({ items }: { items: AuditRecord[] }): Promise<AuditRecord[]> {
  const known = await commandsOf(items.filter(({ kind }) => kind === "call").map(({ id }) => id));
  return items.map((record) => ({ ...record, command: known.get(record.id) ?? null }));
}
