// Who is signed in. The token is kept for this tab only.

import { Client, messageOf } from "./api/client";
import type { TokenInfo } from "./api/types";
import { Store } from "./store";

interface Session {
  token: string | null;
  /** Set if this tab made the token, and so should revoke it at the end. */
  ownId?: number;
  /** The reason to show on the sign-in page. */
  problem?: string;
}

const KEY = "habitat.session";

export const session = new Store<Session>(JSON.parse(sessionStorage.getItem(KEY) ?? "null") ?? { token: null });
session.listen((now) =>
  now.token ? sessionStorage.setItem(KEY, JSON.stringify(now)) : sessionStorage.removeItem(KEY),
);

export const api = new Client(
  "",
  () => session.value.token,
  () => session.set({ token: null, problem: "this tab's token has expired or was revoked" }),
);

export const isOwnToken = ({ prefix }: TokenInfo) => !!session.value.token?.startsWith(`${prefix}_`);

/** If the address has a code from `anima console`, removes it from there and exchanges it for a token. */
export async function signInByLink() {
  const code = location.hash.match(/^#code=(.*)/)?.[1];
  if (code === undefined) return;
  history.replaceState(null, "", location.pathname);
  try {
    const { token, plaintext } = await new Client("", () => null).post("console/signIn", { code });
    session.set({ token: plaintext, ownId: token.id });
  } catch (error) {
    session.set({ ...session.value, problem: messageOf(error) });
  }
}

export async function signInByToken(token: string) {
  if (!/^fa_at_[\w-]+$/.test(token)) throw new Error("a token is one word that starts with `fa_at_`");
  const probe = await new Client("", () => token).send("health/probe");
  if (!(await probe.json()).authed) throw new Error("this token is unknown, has expired or was revoked");
  session.set({ token });
}

export async function signOut() {
  const { token, ownId } = session.value;
  session.set({ token: null });
  if (ownId === undefined) return;
  await new Client("", () => token).post("tokens/revoke", { id: ownId }).catch((error) => {
    session.set({ token: null, problem: `token ${ownId} could not be revoked: ${messageOf(error)}` });
  });
}
