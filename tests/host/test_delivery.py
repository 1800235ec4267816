"""The outbox of a real host, against real receivers."""

import json

import pytest

from tests.support.host import Refused, eventually
from tests.support.model_server import call, error, report, text
from tests.support.receivers import ChatServices, Drop, MailReceiver, Stall, WebhookReceiver, reply
from tests.support.web_server import WebServer


@pytest.mark.long
def test_a_result_arrives_signed_with_its_run_and_without_the_narration(host, receiver, model):
    host.configure(model.config())
    model.script(text("Let me look.") + call("list_files"), report("Done", output="The brief"))
    run = host.run_once(prompt="Brief me", deliver=[host.add_channel("hook", receiver)])
    request = receiver.wait_for(1)
    assert request.id == host.delivered(run, "sent")["id"]
    data = request.event["data"]
    assert (data["text"], data["run"]["id"], data["run"]["output"]) == (
        "The brief",
        run["id"],
        "The brief",
    )

    model.script(report("Nothing new", notify=False))
    assert (
        host.delivered(host.run_now(run["taskId"]), "suppressed")["reason"]["code"]
        == "notify_false"
    )


def test_a_bad_key_blocks_its_task_after_three_runs(host, model):
    host.configure(model.config())
    model.default = error(401)
    task = host.add(prompt="Hi", cron="@yearly")
    for _ in range(3):
        host.run_now(task)
    assert host.task(task)["status"] == "blocked"


@pytest.mark.parametrize(
    ("answer", "status"), [(Drop(), "unknown"), (reply(500), "unknown"), (reply(410), "failed")]
)
def test_doubt_and_refusal_wait_for_a_person(host, receiver, answer, status):
    receiver.script(answer)
    with WebhookReceiver() as pager:
        host.configure(f'alert_channel = "{host.add_channel("pager", pager)}"')
        run = host.run_once(message="Stand up", deliver=[host.add_channel("hook", receiver)])
        delivery = host.delivered(run, status)
        assert delivery["id"] in pager.wait_for(1).event["data"]["text"]
        assert len(receiver.requests) == 1
        assert "queued" in host.cli("delivery", "resend", delivery["id"]).stdout
        assert receiver.wait_for(2).id == delivery["id"]
        assert "recovered" in pager.wait_for(2).event["data"]["title"]


def test_a_channel_that_deduplicates_is_resent_to_by_itself(host, receiver):
    receiver.script(Drop())
    run = host.run_once(
        message="Hi", deliver=[host.add_channel("hook", receiver, deduplicates=True)]
    )
    assert host.delivered(run, "sent")["attempts"] == 2
    assert len({request.id for request in receiver.requests}) == 1


@pytest.mark.long
def test_a_channel_that_is_down_until_after_a_restart_gets_the_result_once(new_host, receiver):
    host = new_host.start()
    with WebhookReceiver(listening=False) as down:
        channels = [host.add_channel("down", down), host.add_channel("up", receiver)]
        host.run_once(script="echo once >> witness; echo Brief", deliver=channels)
        eventually(lambda: host.call("delivery list", status="sent")["items"])
        eventually(lambda: host.call("delivery list", channel="down")["items"][0]["attempts"])
        host.stop()
        down.listen()
        host.start()
        eventually(lambda: len(host.call("delivery list", status="sent")["items"]) == 2)
    assert (len(down.requests), len(receiver.requests)) == (1, 1)
    assert (host.workspace / "witness").read_text() == "once\n"


@pytest.mark.long
def test_a_kill_in_mid_send_is_unknown_and_never_resent(new_host, receiver):
    host = new_host.start()
    receiver.script(stall := Stall())
    run = host.run_once(message="Hi", deliver=[host.add_channel("hook", receiver)])
    assert stall.arrived.wait(30)
    host.kill()
    delivery = host.start().delivered(run, "unknown")
    assert receiver.wait_for(2).event["type"] == "wakeful.alert"
    assert host.data("delivery", "resolve", delivery["id"])["delivery"]["status"] == "sent"
    assert [request.id for request in receiver.requests].count(delivery["id"]) == 1


def test_a_stalled_channel_delays_no_other(host, receiver):
    with WebhookReceiver() as stuck:
        stuck.default = Stall()
        task = host.add(
            message="Hi",
            deliver=[host.add_channel("stuck", stuck), host.add_channel("ok", receiver)],
        )
        for _ in range(20):
            host.run_now(task)
        receiver.wait_for(20)
        assert host.call("delivery list", channel="stuck", status="sent")["items"] == []


@pytest.mark.long
def test_a_retry_does_not_repeat_the_parts_that_arrived(new_host, tmp_path):
    with ChatServices(tmp_path) as chat:
        new_host.env |= chat.environment
        host = new_host.start()
        host.call("channel add", name="chat", url=chat.URLS["discord"])
        chat.script(None, reply(429, retry_after=0))
        run = host.run_once(script="seq 1000 1999", deliver=["chat"])
        parts = host.delivered(run, "sent")["parts"]
    first, _refused, *rest = [json.dumps(request.body) for request in chat.requests]
    assert len(rest) + 1 == parts > 1
    assert all(
        "".join([first, *rest]).count(f"n{number}\\") == 1 for number in range(1001, 1999, 97)
    )


@pytest.mark.long
def test_a_half_sent_text_that_is_cut_elsewhere_is_sent_again_whole(new_host, tmp_path):
    with ChatServices(tmp_path) as chat:
        new_host.env |= chat.environment
        host = new_host.start()
        host.call("channel add", name="chat", url=chat.URLS["slack"])
        chat.script(None, reply(404))
        run = host.run_once(script="seq 1000 1699", deliver=["chat"])
        half = host.delivered(run, "failed")
        host.call("channel add", name="chat", url=chat.URLS["discord"], replace=True)
        host.call("delivery resend", id=half["id"])
        whole = host.delivered(run, "sent")
    assert (half["partsSent"], half["parts"], whole["parts"]) == (1, 2, 2)
    arrived = "\n".join(request.body.get("content", "") for request in chat.requests).split("\n")
    assert [line for line in arrived if line.isdigit()] == list(map(str, range(1000, 1700)))


def test_a_scripts_coloured_columns_arrive_by_mail_as_they_were_printed(host):
    with MailReceiver() as mail:
        host.call("channel add", name="mail", url=mail.url)
        script = r"printf '* sda1   \033[31m91%%\033[0m\n  sdb     4%%\n'"
        host.run_once(script=script, deliver=["mail"])
        arrived = mail.wait_for(1)
    assert arrived.text == "* sda1   91%\n  sdb     4%\n"
    assert "<code>* sda1   91%\n  sdb     4%</code></pre>" in arrived.html


def test_a_reminder_arrives_by_mail(host):
    with MailReceiver() as mail:
        host.data("channel", "add", "mail", input=mail.url)
        assert "sent" in host.cli("channel", "test", "mail").stdout
        host.data("task", "add", "Tea", "--in", "100ms", "--message", "Kettle", "--deliver", "mail")
        mail.wait_for(2)
        assert host.delivered(host.settled("Tea")[0], "sent")["text"] == "Kettle"
        assert "Tea" in host.cli("delivery", "list").stdout


def test_channel_test_says_at_once_that_it_failed(host):
    with WebhookReceiver(listening=False) as down:
        ran = host.cli("channel", "test", host.add_channel("down", down), "--json")
    assert (ran.status, ran.json["code"]) == (1, "delivery_failed")


def test_a_channels_url_is_shown_and_stored_nowhere(host):
    token = "AAHdqTcvCH1vGWJxfSeofSAs0K5PALDsaw"
    shown = host.cli("channel", "add", "phone", f"tgram://110201543:{token}/12345").stdout
    run = host.run_once(script=f"cat {host.home}/channels/phone.json")
    refusal = host.cli("task", "add", "t", "--message", "x", "--deliver", f"tgram://1:{token}/2")
    assert "channel_not_found" in refusal.stderr
    assert token not in shown + host.cli("channel", "list").stdout + run["output"] + refusal.stderr


def test_bad_channels_are_refused_when_they_are_given(host, receiver):
    with pytest.raises(Refused, match="channel_invalid"):
        host.call("channel add", name="x", url="pigeon://coop")
    with pytest.raises(Refused, match="channel_invalid"):
        host.call("channel add", name="../x", url=receiver.url)
    host.add("digest", message="Hi", deliver=[host.add_channel("hook", receiver)])
    with pytest.raises(Refused, match=r"channel_in_use.*'digest'"):
        host.call("channel delete", name="hook")


@pytest.mark.long
def test_the_heartbeat_is_pinged(new_host):
    with WebServer() as monitor:
        new_host.configure(
            f'heartbeat_url = "{monitor.serve("/ping", "OK")}"\nheartbeat_interval = "1s"'
        )
        new_host.start()
        assert eventually(lambda: monitor.visits[1:])[0].path == "/ping"
