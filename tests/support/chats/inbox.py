"""An `Inbox` that is a list, for testing a `Chat` with no host."""

import asyncio
from contextlib import asynccontextmanager


class ListInbox:
    """Set `fails` to an exception, or clear `is_open`, to make storing fail or wait."""

    def __init__(self):
        self.heard = []
        """Without repeats, as the ledger keeps them."""
        self.given = []
        """With repeats."""
        self.cursor = None
        self.trouble = None
        self.calls = 0
        """The calls of `store` that returned, the empty ones too."""
        self.waiting = 0
        """The calls that are held because `is_open` is clear."""
        self.fails = None
        self.is_open = asyncio.Event()
        self.is_open.set()
        self.listener = None
        """The task that runs `listen`."""
        self._changed = asyncio.Event()

    async def store(self, heard=(), cursor=None):
        if heard or cursor is not None:
            self.waiting += 1
            self._changed.set()
            try:
                await self.is_open.wait()
            finally:
                self.waiting -= 1
            if self.fails:
                raise self.fails
        for one in heard:
            self.given.append(one)
            if all(one.id != earlier.id for earlier in self.heard):
                self.heard.append(one)
        self.cursor = self.cursor if cursor is None else cursor
        self.calls += 1
        self._changed.set()

    async def warn(self, trouble):
        self.trouble = trouble
        self._changed.set()

    @property
    def texts(self):
        return [one.text for one in self.heard]

    async def until(self, look, timeout=10):
        """Gives what `look` finds. If the listener ends first, this raises what it raised."""
        try:
            async with asyncio.timeout(timeout):
                while not (found := look()):
                    if self.listener and self.listener.done():
                        self.listener.result()
                        raise AssertionError(f"The listener returned. It stored: {self.heard}")
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            raise AssertionError(f"It did not happen. It stored: {self.heard}") from None
        return found

    async def with_text(self, words):
        return await self.until(lambda: next((it for it in self.heard if words in it.text), None))

    async def first(self, count):
        await self.until(lambda: len(self.heard) >= count)
        return self.heard[:count]

    async def ready(self):
        """Wait for the next sign that the service has answered."""
        calls = self.calls
        await self.until(lambda: self.calls > calls)

    async def ending(self, timeout=10):
        """Wait for the listener to end. Gives what it raised, or None."""
        await asyncio.wait([self.listener], timeout=timeout)
        assert self.listener.done(), "The listener goes on."
        return self.listener.exception()


@asynccontextmanager
async def listening(chat, homes=None, inbox=None, *, ready=True):
    """Run `chat.listen` in the background. With an earlier `inbox`, it goes on from its cursor.

    `homes` is the URL's own chat unless given. With `ready`, this waits for the first `store`.
    """
    inbox = inbox or ListInbox()
    homes = list(filter(None, [chat.info.home])) if homes is None else homes
    inbox.listener = task = asyncio.create_task(chat.listen(homes, inbox.cursor, inbox))
    task.add_done_callback(lambda _: inbox._changed.set())
    try:
        if ready:
            await inbox.ready()
        yield inbox
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await chat.close()
