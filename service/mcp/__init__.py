"""The MCP server. It is a client of the HTTP API on both transports, so that every guard there holds here."""
