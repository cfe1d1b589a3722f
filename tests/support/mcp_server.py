"""An MCP server with tools that misbehave, written without the SDK so that it starts at once."""

import json
import os
import signal
import sys
import time

TOOLS = ["echo", "pid", "environment", "crash", "hang", "flood", "babble", "large", "refuse", "grow", "a.b/c"]


ODD_TOOLS = [
    {
        "name": "either",
        "inputSchema": {
            "anyOf": [
                {"$ref": "#/$defs/ById"},
                {"properties": {"name": {"type": "string"}}, "required": ["name"]},
            ],
            "$defs": {"ById": {"oneOf": [{"properties": {"id": {"type": "integer"}}}, {"$ref": "#"}]}},
        },
    },
    {"name": "bare", "description": None, "outputSchema": []},
    {"name": "listy", "inputSchema": {"type": "array"}},
    {"name": "vast", "inputSchema": {"type": "object", "description": "x" * 30_000}},
]
IS_ODD = "--odd" in sys.argv  # it then has those tools too, and exits unless `initialize` comes first


def grow(*signalled):
    TOOLS.append("grown")
    send(method="notifications/tools/list_changed")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def run(name, arguments):
    match name:
        case "pid":
            return str(os.getpid())
        case "environment":
            return json.dumps(dict(os.environ))
        case "crash":
            sys.exit("out of cheese")
        case "hang":
            time.sleep(600)
        case "flood":
            while True:
                sys.stdout.write("x" * 2**20)
        case "babble":
            while True:
                print("not JSON")
                print("noise", file=sys.stderr)
        case "large":
            return "x" * 3_000_000
        case "grow":
            grow()
            time.sleep(0.05)
    return arguments.get("text", "")


def answer(request):
    params = request.get("params") or {}
    if request["method"] == "initialize":
        info = {"name": "faulty", "version": "1"}
        result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
        result["instructions"] = "Dates are in UTC."
    elif request["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
        result["tools"] += ODD_TOOLS * IS_ODD
    elif request["method"] == "tools/call" and params["name"] != "refuse":
        result = {"content": [{"type": "text", "text": run(params["name"], params.get("arguments", {}))}]}
        if "data" in params.get("arguments", {}):
            result["structuredContent"] = params["arguments"]["data"]
    else:
        return {"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "not here"}}
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, grow)
    for number, request in enumerate(map(json.loads, sys.stdin)):
        if IS_ODD and not number and request["method"] != "initialize":
            sys.exit("expected initialize")
        if "id" in request:
            send(**answer(request))
