"""`hookbus mcp`: a proxy that puts an MCP server behind the hooks."""
