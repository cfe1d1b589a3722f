"""Times a warm `ask`, and the relay of a long answer, in each wire format, interleaved in one run.

python tests/benchmarks/formats.py
"""

import contextlib
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import peers
from benchmarks.ask import interleaved, prerecorded
from support.product import Product
from support.scripted import APIS, say

CHUNKS = 20_000


def main():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        models = {api: stack.enter_context(peers.instant_model()) for api in APIS}
        contenders = []
        for api, model in models.items():
            product = stack.enter_context(Product(folder / api, model.url_for(api)))
            contenders.append(peers.Contender(api, [product.executable, "ask"], product.env))
        warm = interleaved([*contenders, peers.floor(folder)], 41)

        for model in models.values():
            model.default = prerecorded(say(peers.ANSWER, *[" word"] * (CHUNKS - 1)))
        unstored = [
            peers.Contender(each.name, [*each.command, "--no-history"], each.env) for each in contenders
        ]
        relayed = interleaved(unstored, 7)
    print(f"floor {warm['floor']:.0f} ms")
    for api in APIS:
        ratio, rate = warm[api] / warm["floor"], CHUNKS / relayed[api] * 1000
        print(f"{api:10} warm ask {warm[api]:.0f} ms ({ratio:.2f}x the floor); relay {rate:,.0f} chunks/s")


if __name__ == "__main__":
    main()
