// The requests that the popup can send to the worker. Only the worker talks to the service.

import { Client, hasStatus } from "../../web/src/api/client";
import type { Item } from "../../web/src/api/types";
import { valueOfField } from "../../web/src/vault/fields";
import { openItem } from "../../web/src/vault/items";
import { MasterKey } from "../../web/src/vault/masterKey";
import { fillLogin } from "./fill";
import { isSecureOrigin, originOf } from "./origins";
import * as storage from "./storage";

export type View =
  { is: "unconnected" } | { is: "locked" } | { is: "unlocked"; origin: string | undefined; logins: Item[] };

const clientOf = ({ address, token }: storage.Service) => new Client(address, () => token);

async function connected(): Promise<Client> {
  const service = await storage.service();
  if (!service) throw new Error("the extension is not connected");
  return clientOf(service);
}

const isLoginFor = (origin: string | undefined, { library, item_type, url, uris }: Item) =>
  library === "user" &&
  item_type === "login" &&
  !!origin &&
  [url, ...uris].some((one) => one && originOf(one) === origin);

/** The browser tells the address only of a tab in which the owner has clicked the extension. */
async function originOfTab(tabId: number): Promise<string | undefined> {
  const { url } = await chrome.tabs.get(tabId);
  return url && originOf(url);
}

async function openLogin(id: number, origin: string | undefined) {
  const master = await storage.masterKey();
  if (!master) throw new Error("the User library has been locked; open this again");
  const opened = await openItem(await connected(), id, () => master);
  if (!isLoginFor(origin, opened.item)) throw new Error("this login is not for the page that the tab now shows");
  return opened;
}

export const actions = {
  async view(tabId: number): Promise<View> {
    const [service, master] = [await storage.service(), await storage.masterKey()];
    if (!service || !master) return { is: service ? "locked" : "unconnected" };
    const origin = await originOfTab(tabId);
    const items = origin ? await clientOf(service).all("vault/list", { library: "user" }) : [];
    return { is: "unlocked", origin, logins: items.filter((item) => isLoginFor(origin, item)) };
  },

  async connect(given: string, token: string) {
    const address = originOf(given);
    if (!address || !isSecureOrigin(address))
      throw new Error("the address must be on loopback, or start with https://");
    const api = clientOf({ address, token });
    await api.post("vault/crypto/get").catch((error) => {
      // A browser does not say whether a request failed or its origin was refused.
      throw hasStatus(error, 0) ? new Error("the service is not running there, or does not allow this origin") : error;
    });
    if (await api.get("status/get").catch((error) => (hasStatus(error, 403) ? null : Promise.reject(error)))) {
      throw new Error("this token can do more than the extension needs; make one with `--scope vault`");
    }
    await storage.saveService({ address, token });
  },

  disconnect: () => storage.saveService(undefined),

  async unlock(password: string) {
    const { config } = await (await connected()).post("vault/crypto/get");
    if (!config) throw new Error("no master password is set; set one in the console");
    await storage.saveKey(await MasterKey.unlock(password, config));
  },

  lock: storage.forgetKey,

  async fill(tabId: number, id: number) {
    // Target the document by id, so that the values cannot reach a page that the tab has navigated to since.
    const [top] = await chrome.scripting.executeScript({ target: { tabId }, func: () => window.origin });
    if (!top?.result) throw new Error("this page cannot be filled");
    const { item, fields } = await openLogin(id, top.result);
    const [filled] = await chrome.scripting.executeScript({
      // Older versions of Firefox give no id. `fillLogin` checks the origin again.
      target: top.documentId ? { tabId, documentIds: [top.documentId] } : { tabId },
      func: fillLogin,
      args: [top.result, item.username ?? "", valueOfField(fields, "password")],
    });
    if (!filled?.result) throw new Error("this page shows no login form of its own");
  },

  async value(tabId: number, id: number, field: "password" | "totp"): Promise<string> {
    return valueOfField((await openLogin(id, await originOfTab(tabId))).fields, field);
  },
};

export type Actions = typeof actions;
