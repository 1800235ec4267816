"""A task's side of checking: it keeps the checkpoint, as the engine would."""

import json
from datetime import UTC, datetime

import pytest

from wakeful.activation.check import Check
from wakeful.config.masking import Masker
from wakeful.domain.trigger import CheckFailed, Checkpoint, Watch, parse_trigger
from wakeful.processes.environment import child_environment

NOW = datetime(2027, 3, 1, 8, tzinfo=UTC)


def trigger(executable, *args, timeout_ms=30_000, **command):
    command = {"executable": executable, "args": args, **command}
    detector = {"type": "command", "command": command, "timeoutMs": timeout_ms}
    return parse_trigger(json.dumps({"source": {"type": "time"}, "detector": detector}))


class Task:
    def __init__(self, checker, source, workspace, folder, secrets):
        self.checker, self.source, self.secrets = checker, source, secrets
        self.workspace, self.folder = workspace, folder
        self.checkpoint = Checkpoint()

    async def check(self, cause="scheduled", commit=True):
        self.checked = await self.checker.check(
            Check(
                source=self.source,
                task_id="t7",
                cause=cause,
                scheduled_at=NOW,
                checked_at=NOW,
                checkpoint=self.checkpoint,
                workspace=str(self.workspace),
                env=child_environment(granted=self.secrets),
                secrets=self.secrets,
                mask=Masker(self.secrets.values()),
                folder=self.folder,
            )
        )
        verdict = self.checked.verdict
        if commit and verdict.moves_checkpoint:
            value = json.loads(json.dumps(verdict.next_checkpoint))
            revision = self.checkpoint.revision + 1
            self.checkpoint = Checkpoint(revision=revision, value=value, updated_at=NOW)
        return verdict

    async def baseline(self):
        if isinstance(self.source, Watch):
            await self.checker.validate(self.source)
        verdict = await self.check()
        assert (verdict.decision, verdict.moves_checkpoint) == ("quiet", True)
        return self

    async def is_still(self):
        verdict = await self.check()
        return verdict.decision == "quiet" and not verdict.moves_checkpoint

    async def news(self):
        verdict = await self.check()
        assert verdict.decision == "activate"
        return verdict.handoff

    async def failure(self):
        with pytest.raises(CheckFailed) as caught:
            await self.check()
        return caught.value
