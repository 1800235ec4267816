"""The worker process."""

import asyncio

from wakeful.processes.serving import serve, tell
from wakeful.runtimes.builtin.worker import without_gc

with without_gc():
    from wakeful.config.endpoint import Endpoint
    from wakeful.runtimes.builtin.worker.exchange import ask, transcribe, warm
    from wakeful.runtimes.builtin.worker.window import try_ollama_window

asyncio.run(
    serve(
        {
            "ask": lambda endpoint, question, tells_text: ask(
                Endpoint.from_json(endpoint), question, tell.get(), tells_text
            ),
            "window": lambda endpoint, load: try_ollama_window(Endpoint.from_json(endpoint), load),
            "warm": lambda endpoint, question: warm(Endpoint.from_json(endpoint), question),
            "transcribe": lambda endpoint, path: transcribe(Endpoint.from_json(endpoint), path),
        }
    )
)
