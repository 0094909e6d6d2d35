import "./style/base.css";
import "./style/console.css";
import { render } from "preact";
import { App } from "./App";
import { currentRoute, route } from "./route";
import { signInByLink } from "./session";
import { applyTheme } from "./theme";
import { escapeMisleadingText } from "./ui/text";
import { hasUnsaved, mayDiscard } from "./ui/unsaved";
import { loadWasm } from "./vault/wasm";

async function followAddress(change?: HashChangeEvent) {
  await signInByLink(change?.oldURL);
  const [last, next] = [route.value, currentRoute()];
  if ((next.page === last.page && next.part === last.part) || mayDiscard()) route.set(next);
  else history.replaceState(null, "", change?.oldURL);
}

escapeMisleadingText();
applyTheme();
addEventListener("hashchange", followAddress);
addEventListener("beforeunload", (event) => hasUnsaved() && event.preventDefault());
loadWasm(fetch("/web/vault.wasm"));
await followAddress();
render(<App />, document.body.appendChild(document.createElement("div")));
