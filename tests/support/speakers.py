"""One reply in each wire format. A script gives it as Chat Completions deltas, whichever is asked for."""

import json


class Chat:
    def __init__(self, exchange):
        self.exchange = exchange

    def start(self):
        pass

    def delta(self, finish=None, **delta):
        self._send(choices=[{"index": 0, "delta": delta, "finish_reason": finish}])

    def _send(self, **fields):
        self.exchange.event({"id": "chat_1", "object": "chat.completion.chunk", **fields})

    def finish(self, reason):
        self.delta(reason)
        self._send(choices=[], usage={"prompt_tokens": 11, "completion_tokens": 7})
        self.exchange.write(b"data: [DONE]\n\n")

    @staticmethod
    def messages(body):
        return body["messages"]


class _InBlocks:
    """A format that opens a block, fills it and closes it. A block is [kind, the call or None, its pieces]."""

    def __init__(self, exchange):
        self.exchange, self.blocks = exchange, []

    def send(self, kind, **fields):
        data = json.dumps({"type": kind, **fields})
        self.exchange.write(f"event: {kind}\ndata: {data}\n\n".encode())

    def delta(self, finish=None, content="", reasoning_content="", tool_calls=()):
        for kind, piece in (("reasoning", reasoning_content), ("text", content)):
            if piece:
                if not self.blocks or self.blocks[-1][0] != kind:
                    self._begin(kind, None)
                self._add(piece)
        for call in tool_calls:
            if call["function"].get("name"):
                self._begin("call", {"id": call["id"], "name": call["function"]["name"]})
            self._add(call["function"].get("arguments", ""))

    def finish(self, reason):
        if self.blocks:
            self.close(*self.blocks[-1])
        self.end(reason)

    def _begin(self, kind, call):
        if self.blocks:
            self.close(*self.blocks[-1])
        self.blocks.append([kind, call, []])
        self.open(kind, call)

    def _add(self, piece):
        self.blocks[-1][2].append(piece)
        self.fill(self.blocks[-1][0], piece)

    @property
    def index(self):
        return len(self.blocks) - 1


class Messages(_InBlocks):
    def start(self):
        usage = {"input_tokens": 11, "output_tokens": 1}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "scripted", "content": []}
        self.send("message_start", message={**message, "stop_reason": None, "usage": usage})

    def open(self, kind, call):
        block = {
            "text": {"type": "text", "text": ""},
            "reasoning": {"type": "thinking", "thinking": "", "signature": ""},
            "call": {"type": "tool_use", **(call or {}), "input": {}},
        }[kind]
        self.send("content_block_start", index=self.index, content_block=block)

    def fill(self, kind, piece):
        name, key = {
            "text": ("text", "text"),
            "reasoning": ("thinking", "thinking"),
            "call": ("input_json", "partial_json"),
        }[kind]
        self.send("content_block_delta", index=self.index, delta={"type": f"{name}_delta", key: piece})

    def close(self, kind, call, pieces):
        if kind == "reasoning":
            signature = {"type": "signature_delta", "signature": self.exchange.signature}
            self.send("content_block_delta", index=self.index, delta=signature)
        self.send("content_block_stop", index=self.index)

    def end(self, reason):
        names = {
            "stop": "end_turn",
            "tool_calls": "tool_use",
            "length": "max_tokens",
            "content_filter": "refusal",
        }
        self.send(
            "message_delta", delta={"stop_reason": names.get(reason, reason)}, usage={"output_tokens": 7}
        )
        self.send("message_stop")

    @staticmethod
    def messages(body):
        found = [{"role": "system", "content": block["text"]} for block in body.get("system", ())]
        for turn in body["messages"]:
            for block in turn["content"]:
                if block["type"] == "tool_result":
                    found.append(
                        {"role": "tool", "content": block["content"], "tool_call_id": block["tool_use_id"]}
                    )
                elif block["type"] == "tool_use":
                    _add_call(found, block["id"], block["name"], json.dumps(block["input"]))
                elif block["type"] == "text":
                    found.append({"role": turn["role"], "content": block["text"]})
        return found


class Responses(_InBlocks):
    def start(self):
        self.output, self.number = [], 0
        self.send("response.created", response=self._response("in_progress"))

    def send(self, kind, **fields):
        self.number += 1
        super().send(kind, sequence_number=self.number, **fields)

    def open(self, kind, call):
        self.send("response.output_item.added", output_index=self.index, item=self._item(kind, call, None))
        if kind == "text":
            part = {"type": "output_text", "text": "", "annotations": []}
            self.send("response.content_part.added", **self._place, content_index=0, part=part)

    def fill(self, kind, piece):
        if kind == "text":
            self.send("response.output_text.delta", **self._place, content_index=0, delta=piece, logprobs=[])
        elif kind == "call":
            self.send("response.function_call_arguments.delta", **self._place, delta=piece)

    def close(self, kind, call, pieces):
        self.output.append(self._item(kind, call, "".join(pieces)))
        self.send("response.output_item.done", output_index=self.index, item=self.output[-1])

    def end(self, reason):
        status = "completed" if reason in ("stop", "tool_calls") else "incomplete"
        usage = {"input_tokens": 11, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 0}}
        response = self._response(status) | {"usage": usage}
        if status == "incomplete":
            response["incomplete_details"] = {"reason": "max_output_tokens" if reason == "length" else reason}
        self.send(f"response.{status}", response=response)

    @property
    def _place(self):
        return {"item_id": f"item_{self.index}", "output_index": self.index}

    def _response(self, status):
        return {"id": "resp_1", "object": "response", "status": status, "error": None, "output": self.output}

    def _item(self, kind, call, text):
        """`text` is None while the item is open."""
        item = {"id": f"item_{self.index}", "status": "in_progress" if text is None else "completed"}
        if kind == "call":
            return item | {
                "type": "function_call",
                "call_id": call["id"],
                "name": call["name"],
                "arguments": text or "",
            }
        if kind == "reasoning":
            encrypted = "partial" if text is None else self.exchange.signature
            return item | {"type": "reasoning", "summary": [], "encrypted_content": encrypted}
        content = [] if text is None else [{"type": "output_text", "text": text, "annotations": []}]
        return item | {"type": "message", "role": "assistant", "content": content}

    @staticmethod
    def messages(body):
        found = [{"role": "system", "content": body["instructions"]}] if "instructions" in body else []
        for item in body["input"]:
            if item.get("type") == "function_call_output":
                found.append({"role": "tool", "content": item["output"], "tool_call_id": item["call_id"]})
            elif item.get("type") == "function_call":
                _add_call(found, item["call_id"], item["name"], item["arguments"])
            elif "role" in item:
                parts = [{"text": item["content"]}] if isinstance(item["content"], str) else item["content"]
                found.append(
                    {"role": item["role"], "content": "".join(part.get("text", "") for part in parts)}
                )
        return found


def _add_call(messages, call_id, name, arguments):
    if messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant", "content": None})
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    messages[-1].setdefault("tool_calls", []).append(call)


def speaker_for(path):
    return {"responses": Responses, "messages": Messages}.get(path.partition("?")[0].rpartition("/")[2], Chat)
