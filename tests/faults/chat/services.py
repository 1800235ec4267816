"""Two stand-ins, which also tell under what id they gave something, and if that was taken."""

from tests.support.chats.slack import SlackServer
from tests.support.chats.telegram import TelegramServer


class Telegram(TelegramServer):
    """It runs in the host. All that is not acknowledged is given again."""

    label, keeps_taps = "telegram", True

    def latest(self):
        """The id of the latest message or tap, and a function that tells if it is acknowledged."""
        update = self._latest
        message = update.get("message")
        key = message and f"{message['chat']['id']}:{message['message_id']}"
        return key or f"tap:{update['callback_query']['id']}", lambda: update not in self.updates


class Slack(SlackServer):
    """It runs in a child. Messages are caught up from history, but a tap is given only once."""

    label, keeps_taps = "slack", False

    def push(self, kind, payload, **more):
        with self.changed:
            before = set(self.unacked)
            super().push(kind, payload, **more)
            self._envelope = next(iter(self.unacked.keys() - before), None)

    def latest(self):
        (_, given), envelope = self._last, self._envelope
        if event := given.get("event"):
            key = f"{event['channel']}:{event['ts']}"
        else:
            post = f"{given['channel']['id']}:{given['message']['ts']}"
            key = f"{post}:{given['user']['id']}:{given['actions'][0]['action_ts']}"
        return key, lambda: envelope is not None and envelope not in self.unacked
