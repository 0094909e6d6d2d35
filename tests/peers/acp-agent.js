// An agent on the official ACP SDK, with no model. Its prompt is a list of steps in JSON, and its answer is the list of
// what came of them. It keeps its sessions in its home, and with ACP_NEEDS_KEY it signs in only if KEY is set.

import { execSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { appendFileSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";

const { agent: ours, client: theirs } = acp.methods;
const diary = (sessionId) => `${homedir()}/${sessionId}`;
let signedIn = !process.env.ACP_NEEDS_KEY;

function stepsOf(client, sessionId) {
  const request = (method, params) => client.request(method, { sessionId, ...params });
  const update = (update) => client.notify(theirs.session.update, { sessionId, update });
  const steps = {
    async say(text) {
      for (const piece of text.match(/[^]{1,5}/g)) {
        await update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: piece } });
      }
    },
    async ask(title, step, kinds = ["allow_always", "allow_once", "reject_always", "reject_once"]) {
      const toolCallId = randomUUID();
      await update({ sessionUpdate: "tool_call", toolCallId, title, kind: "edit", rawInput: { step } });
      const options = kinds.map((kind) => ({ optionId: kind, name: kind, kind }));
      const { outcome } = await request(theirs.session.requestPermission, { toolCall: { toolCallId }, options });
      const allowed = outcome.optionId?.startsWith("allow");
      if (allowed) await steps.take(step);
      await update({ sessionUpdate: "tool_call_update", toolCallId, status: allowed ? "completed" : "failed" });
      return outcome.optionId ?? outcome.outcome;
    },
    read: async (path, part) => (await request(theirs.fs.readTextFile, { path, ...part })).content,
    write: (path, content) => request(theirs.fs.writeTextFile, { path, content }).then(() => "written"),
    copy: async (from, to) => steps.write(to, await steps.read(from)),
    async run(command, kills) {
      const terminal = await request(theirs.terminal.create, command);
      if (kills) await request(theirs.terminal.kill, terminal);
      await request(theirs.terminal.waitForExit, terminal);
      const output = await request(theirs.terminal.output, terminal);
      await request(theirs.terminal.release, terminal);
      return output;
    },
    leave: (command) => request(theirs.terminal.create, { command }).then(() => "left"),
    own: async (command) => execSync(command, { encoding: "utf8", stdio: "pipe" }),
    askOwn: (command, step) => steps.ask(execSync(command, { encoding: "utf8" }), step),
    prompts: async () => readFileSync(diary(sessionId), "utf8").split("\n").length - 1,
    async crash() {
      console.error("out of luck");
      process.exit(3);
    },
    take: ([name, ...rest]) => steps[name](...rest).catch((error) => ({ code: error.code, error: error.message })),
  };
  return steps;
}

acp
  .agent({ name: "scripted" })
  .onRequest(ours.initialize, () => ({
    protocolVersion: acp.PROTOCOL_VERSION,
    agentCapabilities: { loadSession: true },
    authMethods: [{ id: "key", name: "A key" }],
  }))
  .onRequest(ours.authenticate, () => {
    signedIn = Boolean(process.env.KEY);
    return {};
  })
  .onRequest(ours.session.new, () => {
    if (!signedIn) throw acp.RequestError.authRequired();
    return { sessionId: `session-${randomUUID()}` };
  })
  .onRequest(ours.session.load, async ({ client, params }) => {
    await stepsOf(client, params.sessionId).say("a replay");
    return {};
  })
  .onRequest(ours.session.prompt, async ({ client, params: { sessionId, prompt } }) => {
    appendFileSync(diary(sessionId), `${prompt[0].text}\n`);
    const [steps, results] = [stepsOf(client, sessionId), []];
    for (const step of JSON.parse(prompt[0].text)) results.push(await steps.take(step));
    await steps.say(JSON.stringify(results));
    return { stopReason: "end_turn" };
  })
  .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));

// Like some real agents, it does not leave when its input ends.
if (process.env.ACP_LINGERS) setInterval(() => {}, 1000);
