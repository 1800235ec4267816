"""The worker process."""

import asyncio

from wakeful.processes.serving import serve
from wakeful.runtimes.acp.worker.desk import Desk

desk = Desk()
methods = (desk.warm, desk.open, desk.request, desk.listen, desk.hear, desk.answer, desk.close)
asyncio.run(serve({method.__name__: method for method in methods}))
