import { useState } from "preact/hooks";
import type { ProcessInfo } from "../api/types";
import { link } from "../route";
import { Button } from "../ui/forms";
import { Badge } from "../ui/parts";
import { count, size } from "../ui/text";

const SHOWN_AT_FIRST = 60;
const SIGNS: Record<string, string> = {
  "no-capabilities": "no capabilities",
  "no-new-privs": "no new privileges",
};

/** Idle runners are all alike, so only the first is shown. */
function withoutIdleRunners(processes: ProcessInfo[]): { shown: ProcessInfo[]; ready: number } {
  let ready = 0;
  let isSpare = false;
  const shown = processes.filter(({ depth, title }) => {
    if (depth <= 1) isSpare = title.endsWith("runner ready") && ++ready > 1;
    return !isSpare;
  });
  return { shown, ready };
}

export function ProcessTree({ processes }: { processes: ProcessInfo[] }) {
  const [showsAll, setShowsAll] = useState(false);
  const { shown, ready } = withoutIdleRunners(processes);
  const rows = showsAll ? processes : shown.slice(0, SHOWN_AT_FIRST);
  return (
    <>
      <table class="tree">
        <thead>
          <tr>
            <th>Process</th>
            <th>Confinement, as the kernel shows it</th>
            <th class="number">Pid</th>
            <th class="number">Memory</th>
          </tr>
        </thead>
        <tbody>
          {rows.map(({ pid, depth, role, title, call, confinement, memory_bytes }) => {
            const name = role === "command" ? title : title.replace("anima: ", "");
            return (
              <tr key={pid}>
                <td>
                  <span class={`code ${depth ? "branch" : ""}`} style={{ marginLeft: `${Math.min(depth, 8) * 14}px` }}>
                    {call && role === "runner" ? <a href={link("activity", call)}>{name}</a> : name}
                    {!showsAll && depth === 1 && name === "runner ready" && ready > 1 && <small> × {ready}</small>}
                  </span>
                </td>
                <td>
                  <span class="row tight">
                    {confinement.map((sign) => (
                      <Badge key={sign} tone="good">
                        {SIGNS[sign] ?? sign}
                      </Badge>
                    ))}
                    {depth === 0 && <small>unconfined, since it starts the others</small>}
                    {depth === 2 && role === "jail" && call === null && <small>seals itself when its call comes</small>}
                  </span>
                </td>
                <td class="number">{pid}</td>
                <td class="number">{size(memory_bytes)}</td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {rows.length < processes.length && (
        <Button look="quiet" onClick={() => setShowsAll(true)}>
          Show all {count(processes.length, "process", "processes")}
        </Button>
      )}
    </>
  );
}
