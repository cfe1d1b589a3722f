"""The time of a warm `search_memory` through the official client, beside a call that does no search.

python tests/benchmarks/mcp_search.py DATA [--messages 100000] [--embeddings] [--home FOLDER]

The history is LoCoMo's messages, shuffled into conversations of 500, and the queries are its questions.
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from mcp import Client, StdioServerParameters

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.environment import hub_network, share_models
from support.product import Product

CONVERSATION = 500
QUERIES = 200


def prepare(app, messages, count, embeddings):
    pick = random.Random(0)
    if embeddings:
        share_models(app.paths.cache)
    for number in range(count // CONVERSATION):
        app.seed(pick.sample(messages, CONVERSATION), f"chat-{number}")
    app.run("history", "reindex", "--all", timeout=3600)


async def measure(app, questions):
    async with Client(StdioServerParameters(command=app.executable, args=["mcp"], env=app.env)) as client:

        async def search(question):
            result = await client.call_tool("search_memory", {"query": question})
            if result.is_error or "[conversation" not in result.content[0].text:
                raise SystemExit(result.content[0].text)

        async def list_tools(question):
            await client.list_tools(cache_mode="bypass")

        for question in questions[:10]:
            await search(question)
        print(f"{'ms':16}{'median':>8}{'p95':>8}")
        for label, call in (("tools/list", list_tools), ("search_memory", search)):
            times = []
            for question in questions[10:]:
                started = time.perf_counter()
                await call(question)
                times.append(1000 * (time.perf_counter() - started))
            print(f"{label:16}{statistics.median(times):8.1f}{statistics.quantiles(times, n=20)[-1]:8.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--embeddings", action="store_true")
    parser.add_argument("--home", type=Path, help="keeps the indexed history for the next run")
    arguments = parser.parse_args()
    chats = [json.loads(line) for line in (arguments.data / "locomo.jsonl").read_text().splitlines()]
    questions = [each["question"] for chat in chats for each in chat["questions"]]
    env = {"REPOMASTER_EMBEDDINGS": "on" if arguments.embeddings else "off", **hub_network()}
    with tempfile.TemporaryDirectory() as scratch, Product(arguments.home or scratch, **env) as app:
        if not app.file("chat-0").exists():
            messages = [message for chat in chats for message in chat["messages"]]
            prepare(app, messages, arguments.messages, arguments.embeddings)
        asyncio.run(measure(app, random.Random(0).sample(questions, QUERIES + 10)))


if __name__ == "__main__":
    main()
