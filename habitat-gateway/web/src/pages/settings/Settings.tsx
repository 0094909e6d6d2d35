import { go, type Route } from "../../route";
import { useStore } from "../../store";
import { theme } from "../../theme";
import { Segments } from "../../ui/forms";
import { Card, Facts, PageHead } from "../../ui/parts";
import { Agents } from "./Agents";
import { Profiles } from "./Profiles";
import { Servers } from "./Servers";
import { TokenList } from "./TokenList";

const PARTS = [
  ["tokens", "Tokens"],
  ["profiles", "Profiles"],
  ["servers", "Servers"],
  ["agents", "Agents"],
  ["console", "Console"],
] as const;
const THEMES = [
  ["light dark", "System"],
  ["light", "Light"],
  ["dark", "Dark"],
] as const;

export function Settings({ route }: { route: Route }) {
  const part = PARTS.find(([name]) => name === route.part)?.[0] ?? "tokens";
  const views = {
    tokens: <TokenList />,
    profiles: <Profiles />,
    servers: <Servers />,
    agents: <Agents />,
    console: <ThisConsole />,
  };
  return (
    <>
      <PageHead title="Settings">
        <Segments label="Part" value={part} options={PARTS} onChange={(part) => go("settings", part)} />
      </PageHead>
      {views[part]}
    </>
  );
}

function ThisConsole() {
  const scheme = useStore(theme);
  return (
    <>
      <Card title="Appearance">
        <Segments label="Colours" value={scheme} options={THEMES} onChange={(scheme) => theme.set(scheme)} />
      </Card>
      <Card title="Keyboard">
        <Facts
          facts={[
            ["1 to 6", "Go to a page"],
            ["j and k", "Move down and up a list; Enter opens the row"],
            ["/", "Search the vault or the commands"],
            ["Ctrl+Enter", "Send a message or a command"],
            ["Escape", "Close what is open"],
          ]}
        />
      </Card>
      <Card title="Browser extension">
        <p>
          It fills logins from the User library when you click it. <code>anima console --extension DIR</code> writes it
          to a folder, which Chromium and Firefox can load.
        </p>
      </Card>
      <small>
        <a href="/web/licences.txt">Licences of the libraries in this page</a>
      </small>
    </>
  );
}
