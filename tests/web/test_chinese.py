"""The host's own messages in Chinese."""

import re

import pytest

from tests.support.visitor import Visitor
from wakeful.client import Client

CHINESE = {"Accept-Language": "zh-CN"}


def test_a_refused_webhook_is_on_the_task_s_pages(host):
    task, visitor = host.add(script="true", onWebhook=True), Visitor(host).sign_in()
    assert host.http("POST", f"/hooks/{task}", "{}")[0] == 401
    for page in (f"/tasks/{task}", f"/tasks/{task}/webhook"):
        assert re.search("拒绝了一个 Webhook.它的签名或令牌不正确", visitor.get(page, CHINESE).text)


def test_refusals_explanations_warnings_and_schedules(host):
    task, visitor = host.add(prompt="Hi", every="5m"), Visitor(host).sign_in()
    refusal = visitor.post("/do/task/update", CHINESE, id=task, tz="Mars/Base").json["error"]
    assert refusal.startswith("未知的时区")
    assert "Mars/Base" in refusal
    page = visitor.get(f"/tasks/{task}?at=2001-01-01", CHINESE).text
    assert "那时任务还不存在" in page
    assert re.search("它的运行会受阻.还没有配置模型", page)
    assert "<small>每 5 分钟</small>" in visitor.get("/calendar?from=today", CHINESE).text


@pytest.mark.long
def test_stored_reasons_are_translated_with_their_parameters(host):
    task = host.add(script="sleep 60", timeout="1s", every="1h", deliver=["none"])
    run = Client(home=host.home).task_run_now(task, wait=True)["run"]
    visitor = Visitor(host).sign_in()
    assert "--timeout of 1s" in run["error"]["message"]
    for page in (f"/runs/{run['id']}", f"/tasks/{task}", "/"):
        assert "运行超过 1s 的时限" in visitor.get(page, CHINESE).text
