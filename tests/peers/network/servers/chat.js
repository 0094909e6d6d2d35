// A scripted model behind OpenAI's chat completions. The last line of the newest prompt is its script, in JSON:
//
//   calls     [name, arguments] pairs, made one a turn; with `forever`, again and again
//   say       its words after them
//   refusals  [status, Retry-After] pairs, for the first tries of its first turn; status 0 cuts the stream, and
//             200 sends an error that names the key
//   hangs     its words never end
//   whole     it does not stream
//   parts     its words are a list of parts, after one with these thoughts
//   reasons   each reply has this `reasoning_content`
//   finish    why each reply ends
//
// Like the real servers, it refuses a conversation in which a call has no result, or a reply has lost its reasoning.

import { json } from "node:stream/consumers";
import { credential, isAuthorized } from "./credentials.js";
import { note } from "./log.js";

const tries = new Map();

export async function chat(request, response, url) {
  const body = await json(request);
  note("chat", { body, at: Date.now() });
  const refuse = (status, message, headers) =>
    response.writeHead(status, headers).end(JSON.stringify({ error: { message } }));
  if (url.hostname !== "127.0.0.1" && !isAuthorized(request)) return refuse(401, `bad key ${credential(request)}`);
  const ids = body.messages.flatMap((message) => message.tool_calls ?? []).map((call) => call.id);
  const answered = body.messages.flatMap((message) => message.tool_call_id ?? []);
  if (`${ids}` !== `${answered}`) return refuse(400, "a tool call has no result");

  const start = body.messages.findLastIndex((message) => message.role === "user");
  const line = body.messages[start].content.split("\n").at(-1);
  const { calls = [], forever, say = "done", refusals = [], hangs, whole, parts, reasons, finish } = JSON.parse(line);
  const replies = body.messages.filter((message) => message.role === "assistant");
  if (reasons !== undefined && replies.some((reply) => reply.reasoning_content === undefined)) {
    return refuse(400, "reasoning_content is missing");
  }
  const thoughts = { type: "thinking", thinking: [{ type: "text", text: parts }] };
  const worded = (text) => (parts ? [{ type: "text", text }] : text);
  const turn = body.messages.slice(start).filter((message) => message.role === "tool").length;
  tries.set(line, (tries.get(line) ?? -1) + 1);
  const [status, wait] = refusals[tries.get(line)] ?? [];
  if (status === 200) {
    const failure = JSON.stringify({ error: { message: `no credit for ${credential(request)}` } });
    if (whole) return response.end(failure);
    return response.writeHead(200, { "content-type": "text/event-stream" }).end(`data: ${failure}\n\n`);
  }
  if (status) return refuse(status, `refused with ${status}`, wait ? { "retry-after": wait } : {});
  if (whole) {
    const message = { content: parts ? [thoughts, ...worded(say)] : say, reasoning_content: reasons };
    return response.end(JSON.stringify({ choices: [{ message, finish_reason: finish ?? "stop" }] }));
  }

  const send = (delta, finish_reason = null) =>
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }] })}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" }).write(": a comment\n\n");
  if (status === 0) return response.end();
  if (parts) send({ content: [thoughts] });
  for (const reasoning_content of reasons?.match(/[^]{0,3}/g) ?? []) send({ content: null, reasoning_content });
  const call = calls[forever ? turn % calls.length : turn];
  if (call) {
    send({ tool_calls: [{ index: 0, id: `call_${ids.length}`, type: "function", function: { name: call[0] } }] });
    const text = typeof call[1] === "string" ? call[1] : JSON.stringify(call[1]);
    for (const piece of text.match(/.{1,7}/g)) send({ tool_calls: [{ index: 0, function: { arguments: piece } }] });
  } else {
    for (const piece of say.match(/[^]{1,3}/g)) send({ content: worded(piece) });
    if (hangs) return;
  }
  send({}, finish ?? (call ? "tool_calls" : "stop"));
  response.end("data: [DONE]\n\n");
}
