// agent.js claude|codex CALLS
//
// Runs the real agent program against the scripted model, and prints the tools that the model was offered and
// the results that it was shown. The settings in HOME are left to decide everything else.

import assert from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { networkInterfaces } from "node:os";
import { startModel } from "./scripted-model.js";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this in a network namespace of its own");

const PORT = 8400;
const url = `http://127.0.0.1:${PORT}`;
const AGENTS = {
  claude: {
    args: ["--print", "--permission-prompts", "none", "go"],
    env: {
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "fake-key",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    },
  },
  codex: {
    args: [
      "exec",
      "--skip-git-repo-check",
      ...[
        'model="scripted"',
        'model_provider="scripted"',
        `model_providers.scripted={name="scripted",base_url="${url}/v1",wire_api="responses",env_key="FAKE_KEY"}`,
        "analytics.enabled=false",
        "features.plugins=false",
        "features.apps=false",
      ].flatMap((setting) => ["--config", setting]),
      "go",
    ],
    env: { FAKE_KEY: "fake-key" },
  },
};

const [name, calls] = process.argv.slice(2);
const seen = await startModel(PORT, () => ({ calls: JSON.parse(calls) }));
const agent = spawn(`${import.meta.dirname}/node_modules/.bin/${name}`, AGENTS[name].args, {
  env: { ...process.env, ...AGENTS[name].env },
  stdio: ["ignore", process.stderr, process.stderr],
  timeout: 120_000,
});
const [status] = await once(agent, "exit");
assert.equal(status, 0, `${name} failed`);
console.log(JSON.stringify({ tools: seen.tools, results: seen.results }));
