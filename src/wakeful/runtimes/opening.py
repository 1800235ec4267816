"""The message that opens an agent's turn: what woke it, then what it is to do."""

import asyncio
import json
from pathlib import Path

from wakeful.domain.evidence import Evidence, evidence_block
from wakeful.domain.verdict import LARGEST_HANDOFF, LARGEST_TEXT, Handoff
from wakeful.runtimes.protocol import Job


async def opening(job: Job) -> str:
    return "\n\n".join(filter(None, [await shown_evidence(job), job.message]))


async def shown_evidence(job: Job) -> str:
    evidence = job.evidence and await asyncio.to_thread(_fitted, job.evidence, job.folder)
    return evidence_block(evidence)


def _fitted(evidence: list[Evidence], folder: Path) -> list[Evidence]:
    """All of it together is held to the size of one detector's hand-off."""
    share = LARGEST_HANDOFF // len(evidence)
    return [
        item.model_copy(update={"handoff": _cut(item.handoff, share, folder / f"event-{n}.txt")})
        for n, item in enumerate(evidence, 1)
    ]


def _cut(handoff: Handoff, share: int, file: Path) -> Handoff:
    data = (
        ""
        if handoff.data is None
        else json.dumps(handoff.data, ensure_ascii=False, separators=(",", ":"))
    )
    text = handoff.text or ""
    if len(text) <= LARGEST_TEXT and len(text) + len(data) <= share:
        return handoff
    whole = "\n".join(filter(None, [text, data]))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(whole, encoding="utf-8", errors="replace")
    note = f"\n[Cut. The whole, {len(whole):,} characters, is in {file}]"
    return Handoff(summary=handoff.summary, text=whole[: min(share, LARGEST_TEXT)] + note)
