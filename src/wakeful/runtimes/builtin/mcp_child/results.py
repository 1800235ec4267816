"""An MCP tool's result, as the text that a model is given."""

import json

from mcp import types


def as_text(result: types.CallToolResult) -> str:
    pieces = [_say(block) for block in result.content]
    has_text = any(isinstance(block, types.TextContent) for block in result.content)
    if result.structured_content is not None and not has_text:  # Text would only repeat it.
        pieces.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(pieces)


def _say(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        return f"[Link to {block.name}: {block.uri}]"
    if not isinstance(block, types.EmbeddedResource):
        return _left_out(block.mime_type, block.data)
    if isinstance(block.resource, types.TextResourceContents):
        return f"[{block.resource.uri}]\n{block.resource.text}"
    return _left_out(block.resource.uri, block.resource.blob)


def _left_out(what: str, base64: str) -> str:
    return f"[{what}, {len(base64.rstrip('=')) * 3 // 4:,} bytes, left out: it is not text]"
