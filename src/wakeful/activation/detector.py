"""Command detectors: a request on stdin, a verdict on stdout."""

import json
import os
from typing import Any

from wakeful.activation.check import Check
from wakeful.activation.confinement import require_readable
from wakeful.activation.program import run_program
from wakeful.config.masking import Masker
from wakeful.domain.times import format_time
from wakeful.domain.trigger import CheckFailed, CommandDetector
from wakeful.domain.types import Model
from wakeful.domain.verdict import PROTOCOL_VERSION, Verdict, parse_reply
from wakeful.errors import WakefulError
from wakeful.processes.scope import Supervisor
from wakeful.sandbox.policy import Policy

LARGEST_STDOUT = 256 * 1024


def validate_detector(detector: CommandDetector, policy: Policy | None) -> None:
    """A bare name is left to the check, which has the task's PATH."""
    command = detector.command
    for path in filter(os.path.isabs, (command.executable, command.cwd or "")):
        require_readable(policy, path)
    if "/" in command.executable and not os.path.isfile(command.executable):
        raise WakefulError(
            "detector_executable_not_found",
            "There is no file {executable}. Correct detector.command.executable.",
            executable=command.executable,
        )
    if command.cwd and not os.path.isdir(command.cwd):
        raise WakefulError(
            "detector_cwd_invalid",
            "There is no folder {cwd}. Create it, or correct detector.command.cwd.",
            cwd=command.cwd,
        )


async def ask_detector(
    supervisor: Supervisor, detector: CommandDetector, check: Check, invocation_id: str
) -> tuple[Verdict, str]:
    """The masked verdict, and the end of stderr."""
    printed = await run_program(
        supervisor,
        check,
        [detector.command.executable, *detector.command.args],
        seconds=detector.timeout_ms / 1000,
        largest_stdout=LARGEST_STDOUT,
        cwd=detector.command.cwd,
        stdin=_request(check, invocation_id),
    )
    try:
        verdict = parse_reply(printed.stdout)
    except CheckFailed as failure:
        failure.exit_code, failure.stderr_tail = 0, printed.stderr_tail
        raise
    said = {name: _masked(part, check.mask) for name, part in verdict if name != "decision"}
    return verdict.model_copy(update=said), printed.stderr_tail


def _request(check: Check, invocation_id: str) -> bytes:
    invocation = {
        "id": invocation_id,
        "taskId": check.task_id,
        "cause": check.cause,
        "checkedAt": format_time(check.checked_at),
    }
    if check.cause == "scheduled":
        invocation["scheduledAt"] = format_time(check.scheduled_at or check.checked_at)
    checkpoint = {"revision": check.checkpoint.revision, "value": check.checkpoint.value}
    request = {"protocolVersion": PROTOCOL_VERSION, "invocation": invocation}
    updated_at = check.checkpoint.updated_at
    dated = {"updatedAt": format_time(updated_at)} if updated_at else {}
    whole = {**request, "checkpoint": checkpoint | dated}
    return json.dumps(whole, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def _masked(value: Any, mask: Masker) -> Any:
    if isinstance(value, Model):
        return value.model_copy(update={name: _masked(part, mask) for name, part in value})
    return mask.within(value)
