"""What a scenario is given: the model, and any product in a new home."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.products.wakeful import Wakeful
from tests.support.model_server import ModelServer


@dataclass
class Lab:
    scratch: Path
    model: ModelServer
    peers: list[type]
    is_quick: bool = False

    @property
    def products(self):
        return [Wakeful, *self.peers]

    def new(self, product, model=None):
        return product(Path(mkdtemp(dir=self.scratch)), model or self.model)

    def wakeful(self):
        return self.new(Wakeful)

    def requests_of(self, product, offsets):
        """Have runs fall due this many seconds after the first, and see them all succeed.

        Gives the first due time, and their requests. Nothing polls the product until the last
        request has come, so as not to slow it.
        """
        before, count = len(self.model.requests), len(offsets)
        first = product.start_with(offsets)
        self.model.wait_for(before + count, timeout=900)
        product.confirm_greeted(count)
        requests = self.model.requests[before:]
        assert len(requests) == count, f"{count} runs made {len(requests)} requests"
        return first, sorted(requests, key=lambda request: request.at)
