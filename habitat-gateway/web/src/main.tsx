import "./style/base.css";
import "./style/console.css";
import { render } from "preact";
import { App } from "./App";
import { currentRoute, route } from "./route";
import { signInByLink } from "./session";
import { applyTheme } from "./theme";
import { escapeMisleadingText } from "./ui/text";
import { loadWasm } from "./vault/wasm";

async function followAddress() {
  await signInByLink();
  route.set(currentRoute());
}

escapeMisleadingText();
applyTheme();
addEventListener("hashchange", followAddress);
loadWasm(fetch("/web/vault.wasm"));
await followAddress();
render(<App />, document.body.appendChild(document.createElement("div")));
