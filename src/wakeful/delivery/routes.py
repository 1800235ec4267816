"""Which channels get a task's results and alerts."""

from dataclasses import dataclass

from wakeful.config.channels import DESKTOP, Channels
from wakeful.config.settings import LiveSettings
from wakeful.domain.spec import TaskSpec


@dataclass(frozen=True)
class Routes:
    settings: LiveSettings
    channels: Channels

    def for_results(self, spec: TaskSpec | None) -> list[str]:
        chosen = spec.deliver if spec else None
        if chosen is None:
            chosen = self.settings.get().default_deliver
        if chosen is None:
            return [DESKTOP] if self.channels.has_desktop else []
        return chosen

    def for_alerts(self, spec: TaskSpec | None) -> list[str]:
        alert_channel = self.settings.get().alert_channel
        if alert_channel is None:
            # A held task's own channel is its audience, and its reviewer is its owner.
            return [spec.review_via] if spec and spec.review_via else self.for_results(spec)
        asked = self.for_results(spec) if spec and spec.deliver_when == "failure" else []
        return list(dict.fromkeys([alert_channel, *asked]))

    def for_questions(self, spec: TaskSpec) -> list[str]:
        """As for alerts. But it is a model's words, which a hold keeps from the audience."""
        if spec.hold == "never":
            return [name for name in self.for_alerts(spec) if self.channels.get(name)]
        audience = {"", *map(self.url_of, self.for_results(spec))}
        owners = filter(None, [self.settings.get().alert_channel, spec.review_via])
        return [name for name in owners if self.url_of(name) not in audience][:1]

    def is_reviewer(self, spec: TaskSpec, name: str) -> bool:
        """Whether the task's drafts are decided on this channel, which its audience's never are."""
        return name == spec.review_via and not self.is_audience(spec, name)

    def is_audience(self, spec: TaskSpec, name: str) -> bool:
        return self.url_of(name) in map(self.url_of, self.for_results(spec))

    def url_of(self, name: str) -> str:
        """Empty if there is no such channel. Two names may stand for one place."""
        channel = self.channels.get(name)
        if channel and channel.account and channel.home:
            return f"{channel.account} {channel.home}"
        return channel.url if channel else ""

    def named_in_settings(self) -> list[str]:
        settings = self.settings.get()
        return list(filter(None, [*(settings.default_deliver or ()), settings.alert_channel]))
