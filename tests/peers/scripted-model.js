// A model that makes the given tool calls, one a turn, and records what its client tells it.
// It speaks just enough of Anthropic's Messages API, and of OpenAI's Responses and Chat Completions APIs.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

// `script` is given the request, and gives the `calls` to make and the `answer` after them, or a `refusal`.
export async function startModel(port, script) {
  const seen = { tools: [], results: [] };
  const server = createServer(async (request, response) => {
    if (request.url === "/seen") return response.end(JSON.stringify(seen));
    const apis = { "/v1/messages": messages, "/v1/responses": responses, "/v1/chat/completions": completions };
    const api = apis[request.url.split("?")[0]];
    if (request.method !== "POST" || !api) return response.writeHead(404).end();
    const body = await json(request);
    const { calls = [], answer = "done", refusal } = script(body);
    if (refusal) {
      response.writeHead(refusal.status, { "content-type": "application/json", ...refusal.headers });
      return response.end(JSON.stringify({ type: "error", error: refusal.error }));
    }
    if (body.tools?.length) seen.request = JSON.stringify(body);
    const events = api(body, calls, answer, seen);
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(events.map((event) => `event: ${event.type ?? "message"}\ndata: ${JSON.stringify(event)}\n\n`).join(""));
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  server.unref();
  return seen;
}

function messages(request, calls, answer, seen) {
  let call;
  // A request with no tools is a side errand, such as naming the session.
  if (request.tools?.length) {
    seen.tools = request.tools.map((tool) => tool.name);
    seen.results = request.messages
      .flatMap((message) => message.content)
      .filter((block) => block.type === "tool_result")
      .map((block) => block.content);
    call = calls[seen.results.length];
  }
  const turn = seen.results.length;
  const [content_block, delta] = call
    ? [
        { type: "tool_use", id: `toolu_${turn}`, name: call.name, input: {} },
        { type: "input_json_delta", partial_json: JSON.stringify(call.arguments) },
      ]
    : [
        { type: "text", text: "" },
        { type: "text_delta", text: answer },
      ];
  const usage = { input_tokens: 1, output_tokens: 1 };
  const message = { id: `msg_${randomUUID()}`, type: "message", role: "assistant", model: request.model, content: [], usage };
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason: call ? "tool_use" : "end_turn" }, usage },
    { type: "message_stop" },
  ];
}

function responses(request, calls, answer, seen) {
  // Codex groups a server's tools in a namespace. Here they are named as Claude Code names them.
  const tools = request.tools.flatMap((tool) =>
    tool.type === "namespace"
      ? tool.tools.map(({ name }) => [`${tool.name}__${name}`, { namespace: tool.name, name }])
      : [[tool.name ?? tool.type, { name: tool.name }]],
  );
  seen.tools = tools.map(([name]) => name);
  seen.results = request.input.filter((item) => item.type === "function_call_output").map((item) => item.output);
  const turn = seen.results.length;
  const call = calls[turn];
  const item = call
    ? {
        type: "function_call",
        call_id: `call_${turn}`,
        ...(new Map(tools).get(call.name) ?? { name: call.name }),
        arguments: JSON.stringify(call.arguments),
      }
    : { type: "message", role: "assistant", content: [{ type: "output_text", text: answer }] };
  return [
    { type: "response.output_item.done", item },
    { type: "response.completed", response: { id: `resp_${turn}` } },
  ];
}

function completions(request, calls, answer, seen) {
  let call;
  if (request.tools?.length) {
    seen.tools = request.tools.map((tool) => tool.function.name.replace(/^habitat_/, "mcp__habitat__"));
    seen.results = request.messages.filter((message) => message.role === "tool").map((message) => message.content);
    call = calls[seen.results.length];
  }
  const called = call && { name: call.name.replace("mcp__habitat__", "habitat_"), arguments: JSON.stringify(call.arguments) };
  const delta = call
    ? { tool_calls: [{ index: 0, id: `call_${seen.results.length}`, type: "function", function: called }] }
    : { content: answer };
  return [{ choices: [{ index: 0, delta }] }, { choices: [{ index: 0, delta: {}, finish_reason: call ? "tool_calls" : "stop" }] }];
}
