import "./style/base.css";
import "./style/console.css";
import { render } from "preact";
import { App } from "./App";
import { currentRoute, route } from "./route";
import { signInByLink } from "./session";
import { applyTheme } from "./theme";
import { spellOutMisleadingText } from "./ui/text";

async function arrive() {
  await signInByLink();
  route.set(currentRoute());
}

spellOutMisleadingText();
applyTheme();
addEventListener("hashchange", arrive);
await arrive();
render(<App />, document.body.appendChild(document.createElement("div")));
