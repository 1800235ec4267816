"""The worker process."""

import asyncio

from wakeful.processes.serving import serve
from wakeful.runtimes.builtin.worker.loading import for_good

with for_good():
    from wakeful.config.models import Endpoint
    from wakeful.runtimes.builtin.worker.exchange import ask, warm
    from wakeful.runtimes.builtin.worker.transcription import transcribe

asyncio.run(
    serve(
        {
            "ask": lambda endpoint, question: ask(Endpoint(**endpoint), question),
            "warm": lambda endpoint, question: warm(Endpoint(**endpoint), question),
            "transcribe": lambda endpoint, path: transcribe(Endpoint(**endpoint), path),
        }
    )
)
