"""The instant model: the tests' scripted server, with one answer for each product."""

from contextlib import contextmanager

from tests.support.model_server import ModelServer, report, text

GREETING = "Hi"


@contextmanager
def instant_model():
    with ModelServer() as model:
        model.default = _greet
        yield model


def _greet(request):
    """The least that ends a run in one request: a report for Wakeful, plain text for a peer."""
    return report(GREETING) if "report_result" in request.tools else text(GREETING)
