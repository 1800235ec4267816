"""Creating and listing tasks, from the command's start to its exit."""

from contextlib import ExitStack

from benchmarks.figure import Figure
from benchmarks.meters import milliseconds

NEEDS_PEERS = True
STORED = 9_980  # With those that are created it stays within 10,000, the most that OpenClaw lists.


def measure(lab):
    return [*_commands(lab, 0, "", 20), *_commands(lab, STORED, ", 10,000 stored", 7)]


def _commands(lab, stored, label, count):
    with ExitStack() as running:
        products = [running.enter_context(lab.new(product)) for product in lab.products]
        for product in products:
            if stored:
                product.store(stored)
            if product.cli_needs_host:
                product.start()
        create = _in_turns(products, count, lambda it, turn: it.create_by_cli(f"hi-{turn}"))
        listing = _in_turns(products, count, lambda it, _: it.list_by_cli())
        for product in products:
            assert product.list_by_cli().count("hi-") == count + 1, product.name
    return [
        Figure.of(f"CLI create{label}", "ms", create, times_less=4),
        Figure.of(f"CLI list{label}", "ms", listing, times_less=4),
    ]


def _in_turns(products, count, command):
    """Other load then falls on all alike. The first turn fills caches, and is dropped."""
    samples = {product.name: [] for product in products}
    for turn in range(count + 1):
        for product in products:
            samples[product.name].append(milliseconds(command, product, turn)[0])
    return {name: taken[1:] for name, taken in samples.items()}
