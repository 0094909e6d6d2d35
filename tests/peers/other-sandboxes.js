// Runs /bin/true in the sandbox that each line of stdin names, and answers with its exit code.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { SandboxManager } from "@anthropic-ai/sandbox-runtime";

const codex = process.argv[2];
await SandboxManager.initialize({
  network: { allowedDomains: [], deniedDomains: [] },
  filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
});
const stdio = ["ignore", "ignore", "inherit"];
for await (const name of createInterface({ input: process.stdin })) {
  const child =
    name === "codex"
      ? spawn(codex, ["sandbox", "--", "/bin/true"], { stdio })
      : spawn(await SandboxManager.wrapWithSandbox("/bin/true"), { shell: true, stdio });
  console.log(`${(await once(child, "exit"))[0]}`);
}
await SandboxManager.reset();
