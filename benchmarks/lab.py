"""What a scenario is given: the model, and either product in a new home."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

from benchmarks.products.hermes import Hermes
from benchmarks.products.wakeful import Wakeful
from tests.support.model_server import ModelServer


@dataclass
class Lab:
    scratch: Path
    model: ModelServer
    hermes_program: Path | None

    def wakeful(self):
        return Wakeful(Path(mkdtemp(dir=self.scratch)), self.model.config())

    def hermes(self):
        return Hermes(Path(mkdtemp(dir=self.scratch)), self.hermes_program, self.model.base_url())

    def requests_of(self, product, due):
        """Have one run due at each of these times, see them all succeed, and give their requests.

        Nothing polls the product until the last request has come, so as not to slow it.
        """
        before = len(self.model.requests)
        product.start_with(due)
        self.model.wait_for(before + len(due), timeout=180)
        product.confirm_greeted(len(due))
        requests = self.model.requests[before:]
        assert len(requests) == len(due), f"{len(due)} runs made {len(requests)} requests"
        return sorted(requests, key=lambda request: request.at)
