"""A server's tools, in a form that providers take. An odd tool is mended or left out, and costs no other."""

import json
from typing import Any

from repomaster.daemon.mcp_servers.messages import RemoteTool
from repomaster.shared.messages import clip, well_formed
from repomaster.shared.quoting import as_data

_MAX_DESCRIPTION_CHARS = 2000
_MAX_SCHEMA_CHARS = 20_000
_COMBINERS = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_TOP = (*_COMBINERS, "not", "enum", "const")  # by Anthropic or OpenAI


def mended(tool: Any) -> dict[str, Any]:
    """The tool as the protocol wants it. The ValueError names one that cannot be offered."""
    if not (isinstance(tool, dict) and isinstance(tool.get("name"), str)):
        raise ValueError("a tool without a name")
    schema, name = tool.get("inputSchema") or {}, clip(well_formed(tool["name"]), 80)
    if not isinstance(schema, dict) or schema.get("type", "object") not in ("object", ["object"]):
        raise ValueError(f"{name} (its arguments are not an object)")
    if len(json.dumps(schema)) > _MAX_SCHEMA_CHARS:
        raise ValueError(f"{name} (its schema is over {_MAX_SCHEMA_CHARS:,} characters)")
    description = str(tool.get("description") or tool.get("title") or "")[:_MAX_DESCRIPTION_CHARS]
    top = _resolved(schema, schema) | schema
    if rules := {key: top[key] for key in _REFUSED_AT_TOP if key in top}:
        description += f"\nThe arguments must also fit: {clip(json.dumps(rules), _MAX_DESCRIPTION_CHARS)}"
    return {"name": tool["name"], "description": well_formed(description), "inputSchema": _flat(schema)}


def _flat(schema: dict[str, Any]) -> dict[str, Any]:
    """One object with the properties of every alternative. The server still checks the arguments."""
    forms: dict[str, list[Any]] = {}
    for part in _alternatives(schema):
        properties = part.get("properties")
        for name, form in properties.items() if isinstance(properties, dict) else ():
            known = forms.setdefault(name, [])
            if isinstance(form, dict) and form not in known:
                known.append(form)
    flat = {
        key: value
        for key, value in schema.items()
        if key not in ("$schema", "$ref", "required", *_REFUSED_AT_TOP)
    }
    properties = {name: {"anyOf": each} if each[1:] else next(iter(each), {}) for name, each in forms.items()}
    required = [name for name in _list_at(_resolved(schema, schema), "required") if isinstance(name, str)]
    return flat | {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _alternatives(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """The schema, and all that it refers to or combines, at any depth."""
    found = [schema]
    for part in found:  # which grows meanwhile
        for inner in (_resolved(part, schema), *(each for key in _COMBINERS for each in _list_at(part, key))):
            if isinstance(inner, dict) and inner not in found:
                found.append(inner)
    return found


def _resolved(part: Any, schema: dict[str, Any]) -> dict[str, Any]:
    """What a `$ref` to one of the schema's definitions stands for."""
    match part:
        case {"$ref": str(reference)}:
            part = schema
            for step in reference.split("/")[1:]:
                part = part.get(step) if isinstance(part, dict) else None
    return part if isinstance(part, dict) else {}


def _list_at(schema: dict[str, Any], key: str) -> list[Any]:
    return value if isinstance(value := schema.get(key), list) else []


def with_instructions(tools: list[RemoteTool], server: str, instructions: str) -> list[RemoteTool]:
    """They go with the first tool, so they are sent, cached and dropped along with the tools."""
    if not (tools and instructions.strip()):
        return tools
    text = well_formed(instructions.strip())[:_MAX_DESCRIPTION_CHARS]
    notes = as_data("mcp_notes", f"the MCP server {server}, about all its tools", text)
    return [tools[0]._replace(description=f"{tools[0].description}\n\n{notes}".lstrip()), *tools[1:]]
