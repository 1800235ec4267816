"""A task's webhook: its address and its secret."""

import asyncio
from datetime import datetime

from wakeful.config.secrets import Secrets
from wakeful.delivery.refused_webhooks import refusal_warnings
from wakeful.domain import lifecycle
from wakeful.domain.binding import set_command
from wakeful.domain.choices import Short
from wakeful.domain.task import Task
from wakeful.domain.types import MessageText, Model, option
from wakeful.engine.commands import Commands
from wakeful.engine.lookup import find_task
from wakeful.errors import WakefulError
from wakeful.ledger.transaction import Transaction
from wakeful.operations.declare import Call, operation
from wakeful.operations.tasks.receipt import Receipts, Webhook
from wakeful.operations.tasks.views import NamedTask


class ShowWebhook(NamedTask):
    rotate: bool = option("Replace the secret with a new one.", default=False, style="switch")
    use_secret: Short | None = option(
        "Use the secret of this name, from `secret set`: one that the sender issued.", "NAME"
    )


class WebhookReply(Model):
    webhook: Webhook
    warnings: list[MessageText]
    """What it has refused lately."""


@operation(
    "task webhook",
    "wakeful task webhook deploy",
    fails=("task_not_found", "webhook_missing", "secret_not_found"),
)
async def webhook(
    call: Call, given: ShowWebhook, secrets: Secrets, commands: Commands, receipts: Receipts
) -> WebhookReply:
    """Show a task's webhook: its address, its secret, and what it has refused lately.

    Some senders, such as Stripe, issue the secret themselves. Store it with `secret set NAME`, and
    give the name with --use-secret. It is then shown only as ${NAME}.
    """
    if (name := given.use_secret) is not None:
        await _require_usable(call, secrets, given, name)

    def replace_secret(tx: Transaction, task: Task, now: datetime) -> None:
        if task.spec.on_webhook and (given.rotate or name):
            task.webhook_secret = f"${{{name}}}" if name else None
            lifecycle.equip(task)
            tx.refused_webhooks.forget(task.id)

    task = (await commands.edit(given.id, replace_secret)).task
    if (shown := receipts.webhook(task)) is None:
        raise WakefulError(
            "webhook_missing",
            "The task has no webhook. Give it one with `wakeful task update {id} --on-webhook`.",
            id=task.id,
        )
    warnings = await call.read(lambda it: refusal_warnings(it, task, call.now()))
    return WebhookReply(webhook=shown, warnings=warnings)


async def _require_usable(call: Call, secrets: Secrets, given: ShowWebhook, name: str) -> None:
    if given.rotate:
        raise WakefulError("input_invalid", "Give --rotate or --use-secret, not both.")
    if call.is_limited:  # It could try its guesses at any secret on the webhook.
        raise WakefulError("forbidden", "--use-secret needs a token with the scope admin.")
    profile = (await call.read(lambda it: find_task(it, given.id))).spec.profile
    if name not in await asyncio.to_thread(secrets.of(profile).names):
        # What was typed is not repeated, since it may be the secret itself.
        raise WakefulError(
            "secret_not_found",
            "--use-secret takes the name of a secret, and none has that name. Store the sender's "
            "with `{command}` first.",
            command=set_command("NAME", profile),
        )
