// Serves the scripted model on port 8400 until its stdin ends. Each prompt brings its own script, as `script:` and
// JSON in hex. The model makes the calls of all the scripts that its conversation holds, and then says their names.

import assert from "node:assert";
import { networkInterfaces } from "node:os";
import { startModel } from "./scripted-model.js";

assert.deepEqual(Object.keys(networkInterfaces()), ["lo"], "run this in a network namespace of its own");

await startModel(8400, (request) => {
  const found = new Set(JSON.stringify(request.messages ?? request.input).match(/(?<=script:)[0-9a-f]+/g));
  const scripts = [...found].map((digits) => JSON.parse(Buffer.from(digits, "hex")));
  return {
    calls: scripts.flatMap((script) => script.calls ?? []),
    answer: `heard ${scripts.map((script) => script.name).join(" and ")}.`,
    refusal: scripts.at(-1)?.refusal,
  };
});
console.log("ready");
process.stdin.resume();
