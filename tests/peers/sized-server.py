"""An MCP server on stdio with one tool, `act`, whose description has as many bytes as the first argument says.

With `bytes`, the answer's line has that length, with its end. With `held`, a call makes the file of that name
and is answered once the file `go` is there.
"""

import json
import os
import sys
import threading
import time

writing = threading.Lock()


def answer(request, result, length=0):
    line = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
    with writing:
        print(line.ljust(length - 1), flush=True)


def act(request):
    arguments = request["params"].get("arguments", {})
    if "held" in arguments:
        open(arguments["held"], "w").close()
        while not os.path.exists("go"):
            time.sleep(0.05)
    answer(request, {"content": [{"type": "text", "text": "done"}]}, arguments.get("bytes", 0))


threading.stack_size(256 << 10)
for request in map(json.loads, sys.stdin):
    if request["method"] == "initialize":
        own = {"capabilities": {"tools": {}}, "serverInfo": {"name": "sized", "version": "0"}}
        answer(request, {"protocolVersion": request["params"]["protocolVersion"], **own})
    elif request["method"] == "tools/list":
        tool = {"name": "act", "description": "x" * int(sys.argv[1]), "inputSchema": {"type": "object"}}
        answer(request, {"tools": [tool]})
    elif request["method"] == "tools/call":
        threading.Thread(target=act, args=[request], daemon=True).start()
    elif "id" in request:
        answer(request, {})
