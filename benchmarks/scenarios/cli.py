"""Creating and listing tasks, from the command's start to its exit."""

import time

from benchmarks.figure import Figure

NEEDS_HERMES = True
SAMPLES = 20


def measure(lab):
    with lab.wakeful() as wakeful, lab.hermes() as hermes:
        wakeful.start()  # Hermes's CLI works on its files, and needs no gateway.
        products = wakeful, hermes
        create = _in_turns(products, lambda product, turn: product.create_by_cli(f"hi-{turn}"))
        listing = _in_turns(products, lambda product, _: product.list_by_cli())
        for product in products:
            assert product.list_by_cli().count("hi-") == SAMPLES + 1
    return [
        Figure("CLI create", "ms", *create, times_less=4),
        Figure("CLI list", "ms", *listing, times_less=4),
    ]


def _in_turns(products, command):
    """Other load then falls on both alike. The first turn fills caches, and is dropped."""
    samples = {product: [] for product in products}
    for turn in range(SAMPLES + 1):
        for product in products:
            began = time.perf_counter()
            command(product, turn)
            samples[product].append((time.perf_counter() - began) * 1000)
    return [taken[1:] for taken in samples.values()]
