// Runs /bin/true in the sandbox that each line of stdin names, and answers with its exit code.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

const [codex, nono] = process.argv.slice(2);
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
const stdio = ["ignore", "ignore", "inherit"];
const start = {
  codex: () => spawn(codex, ["sandbox", "--", "/bin/true"], { stdio }),
  nono: () =>
    spawn(nono, ["run", "--silent", "--allow-cwd", "--block-net", "--", "/bin/true"], {
      stdio,
      env: { ...process.env, NONO_NO_UPDATE_CHECK: "1" },
    }),
  "sandbox-runtime": async () => spawn(await SandboxManager.wrapWithSandbox("/bin/true"), { shell: true, stdio }),
};
for await (const name of createInterface({ input: process.stdin })) {
  const child = await start[name]();
  console.log(`${(await once(child, "exit"))[0]}`);
}
await SandboxManager.reset();
