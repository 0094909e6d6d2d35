import type { ResolvedProfile } from "../../api/types";
import { api } from "../../session";
import { useLoad } from "../../ui/load";
import { Await, Card, chips, Facts } from "../../ui/parts";
import { number } from "../../ui/text";

export function Profiles() {
  const profiles = useLoad("", () => api.get("profiles/list"), { everyMs: 3000 });
  return (
    <>
      <p class="muted">
        Each profile with all that it inherits. Edit them in <code>profiles.yaml</code>. A workspace may also have
        grants, which <code>anima allow --list</code> shows.
      </p>
      <Await loaded={profiles}>{({ items }) => items.map((one) => <Resolved key={one.name} profile={one} />)}</Await>
    </>
  );
}

function rule({ host, methods, paths, connect }: ResolvedProfile["hosts"][number]): string {
  return [methods?.join("|"), host, paths?.join(" "), connect && `via ${connect}`].filter(Boolean).join(" ");
}

function Resolved({ profile }: { profile: ResolvedProfile }) {
  const { secrets_allow, memory_mb, processes, tmp_mb, calls_per_minute } = profile;
  const orNone = (texts: string[]) => (texts.length > 0 ? chips(texts) : "None");
  const limits = `${number(memory_mb)} MiB of memory, ${number(processes)} processes, ${number(tmp_mb)} MiB in /tmp, ${number(calls_per_minute)} calls a minute`;
  return (
    <Card title={profile.name}>
      <Facts
        facts={[
          ["Workspaces", chips(profile.workspaces)],
          ["Tools", profile.denied_tools.length > 0 ? orNone(profile.tools) : "All"],
          ["Denied tools", chips(profile.denied_tools)],
          ["Worker", profile.worker],
          ["Also reads", chips(profile.read)],
          ["Also writes", chips(profile.write)],
          ["Hides", chips(profile.hide)],
          ["Variables", chips(profile.env)],
          ["The caller's variables", chips(profile.pass_env)],
          ["Devices", chips(profile.devices)],
          ["Items", secrets_allow ? orNone(secrets_allow) : "The whole Agent library"],
          ["Asks first for", chips(profile.secrets_ask)],
          ["Denied items", chips(profile.secrets_deny)],
          ["On every call", chips(profile.secrets_attach)],
          ["Hosts", orNone(profile.hosts.map(rule))],
          ["Other hosts", profile.asks_for_hosts ? "You are asked" : "Denied"],
          ["Host ports", chips(profile.host_ports)],
          ["Host sockets", chips(profile.host_sockets)],
          ["Publishes", chips(profile.publish)],
          ["Checkpoints", profile.checkpoints ? "Before each call" : "Off, so nothing can be undone"],
          ["Limits", limits],
        ]}
      />
    </Card>
  );
}
