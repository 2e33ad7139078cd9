import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")


@server.tool()
def add(a: int, b: int) -> int:
    return a + b


server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
