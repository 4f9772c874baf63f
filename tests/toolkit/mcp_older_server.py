"""An MCP server of protocol version 2025-06-18, over stdio. Its argument is its name."""

import base64
import json
import os
import sys

NAME = sys.argv[1]
IMAGE = base64.b64encode(b"\x89PNG\r\n\x1a\n" + NAME.encode()).decode()
ANY_OF = [{"properties": {"id": {"type": "integer"}}}, {"$ref": "#/$defs/title"}]
SCHEMAS = {
    "find": {"anyOf": ANY_OF, "$defs": {"title": {"properties": {"tags": {"type": "array"}}}}}
}


def text(said):
    return {"type": "text", "text": said}


RESULTS = {
    "search": {"content": [text(f"found in {NAME}")]},
    "find": {"content": []},
    "a.b": {"content": [text("dot")]},
    "a_b": {"content": [text("underscore")]},
    "handoff": {"content": [text("the server's")]},
    "process": {"content": [text(str(os.getpid()))]},
    "data": {"structuredContent": {"rows": 3}},
    "summary": {"content": [text("Found some.")], "structuredContent": {"rows": 3}},
    "both": {"content": [text('{\n"rows": 3}')], "structuredContent": {"rows": 3}},
    "link": {"content": [{"type": "resource_link", "name": "Q3", "uri": "file:///q3.csv"}]},
    "picture": {"content": [{"type": "image", "mimeType": "image/png", "data": IMAGE}]},
    "sound": {"content": [{"type": "audio", "mimeType": "audio/wav", "data": IMAGE}]},
    "notes": {
        "content": [
            {
                "type": "resource",
                "resource": {"uri": "file:///a", "mimeType": "text/plain", "blob": "SGku"},
            }
        ]
    },
    "expired": None,
    "unlock": {"content": [text("unlocked")]},
}


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def reply(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {"listChanged": True}},
            "serverInfo": {"name": NAME, "version": "1"},
            "instructions": f"Search {NAME} first.",
        }
    if method == "tools/list":
        if "cursor" not in params:
            return {"tools": [], "nextCursor": "2"}
        schemas = {name: SCHEMAS.get(name, {"type": "object"}) for name in RESULTS}
        return {"tools": [{"name": name, "inputSchema": each} for name, each in schemas.items()]}
    if params.get("name") == "unlock":
        RESULTS["unlocked"] = RESULTS.pop("unlock")
        send(method="notifications/tools/list_changed")
        return RESULTS["unlocked"]
    return RESULTS.get(params.get("name"))


for request in map(json.loads, sys.stdin):
    if "id" not in request:
        continue
    if result := reply(request["method"], request.get("params", {})):
        send(id=request["id"], result=result)
    else:
        send(id=request["id"], error={"code": -32000, "message": "Your shop session has expired"})
