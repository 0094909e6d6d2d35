// Who is signed in. The token is kept for this tab only.

import { Client, hasStatus, messageOf } from "./api/client";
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

const codeIn = (link: string) => link.match(/#code=(.*)/)?.[1];

/** Nobody else has the token that this tab has made, so it is revoked when the tab stops using it. */
async function replaceSession(next: Session) {
  const { token, ownId } = session.value;
  session.set(next);
  if (ownId === undefined) return;
  await new Client("", () => token).post("tokens/revoke", { id: ownId }).catch((error) => {
    if (hasStatus(error, 401)) return;
    session.set({ ...session.value, problem: `token ${ownId} could not be revoked: ${messageOf(error)}` });
  });
}

async function signInByCode(code: string) {
  const { token, plaintext } = await new Client("", () => null).post("console/signIn", { code });
  await replaceSession({ token: plaintext, ownId: token.id });
}

/** If the address has a code from `anima console`, exchanges it for a token, and goes back to the address before. */
export async function signInByLink(before = location.pathname) {
  const code = codeIn(location.hash);
  if (code === undefined) return;
  history.replaceState(null, "", before);
  await signInByCode(code).catch((error) => session.set({ ...session.value, problem: messageOf(error) }));
}

export async function signInWith(tokenOrLink: string) {
  const code = codeIn(tokenOrLink);
  if (code !== undefined) return signInByCode(code);
  if (!/^fa_at_[\w-]+$/.test(tokenOrLink)) throw new Error("a token is one word that starts with `fa_at_`");
  const probe = await new Client("", () => tokenOrLink).send("health/probe");
  if (!(await probe.json()).authed) throw new Error("this token is unknown, has expired or was revoked");
  await replaceSession({ token: tokenOrLink });
}

export const signOut = () => replaceSession({ token: null });
