# The reference MCP server, over Streamable HTTP on port 3001. The test links `peers` to where it is installed.
(for _ in $(seq 600); do curl -so /dev/null http://127.0.0.1:3001/ && exec touch everything.ready; sleep 0.1; done) &
PORT=3001 exec node peers/node_modules/@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js
