"""The MCP server that a bundle carries."""

__version__ = "0.3.0"
