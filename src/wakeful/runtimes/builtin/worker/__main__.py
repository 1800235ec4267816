"""The worker process."""

import asyncio

from wakeful.processes.serving import serve, tell
from wakeful.runtimes.builtin.worker.loading import for_good

with for_good():
    from wakeful.config.models import Endpoint
    from wakeful.runtimes.builtin.worker.exchange import ask, stream, warm
    from wakeful.runtimes.builtin.worker.transcription import transcribe

asyncio.run(
    serve(
        {
            "ask": lambda endpoint, question: ask(Endpoint(**endpoint), question),
            "stream": lambda endpoint, question: stream(Endpoint(**endpoint), question, tell.get()),
            "warm": lambda endpoint, question: warm(Endpoint(**endpoint), question),
            "transcribe": lambda endpoint, path: transcribe(Endpoint(**endpoint), path),
        }
    )
)
