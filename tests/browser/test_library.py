"""Records, Things, memory, skills, usage and hosts."""

import copy
import io
import wave

import pytest
from playwright.sync_api import expect

from tests.browser.test_chat import press
from tests.support.devices import open_agent
from tests.support.fleet import Fleet, states
from tests.support.host import Host, Refused, eventually
from tests.support.model_server import Hang, call, error, report, text
from tests.support.visitor import Visitor

PAGES = "agents sessions goals records things memory memory/notes skills usage hosts".split()  # noqa: SIM905


def recording(seconds):
    with wave.open(sound := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 44100, 0, "NONE", ""))
        file.writeframes(bytes(88200 * seconds))
    return {"name": "memo.wav", "mimeType": "audio/wav", "buffer": sound.getvalue()}


def choose(scope, name):
    scope.get_by_label("More").first.click()
    press(scope, name)


def test_a_recording_is_uploaded_transcribed_and_made_a_task(host, model, page, audit):
    host.configure('transcription_model = "local:whisper"\n' + model.config())
    model.transcript = error(400, "Too quiet")
    page.goto("/records")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_have_text("Write a note, or add a recording.")
    page.get_by_label("Note", exact=True).fill("After the viewing #flat")
    page.set_input_files("[name=audio]", recording(1) | {"buffer": b"Only words"})
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("memo.wav is not audio")
    page.set_input_files("[name=audio]", sent := recording(40))  # More than other forms may hold.
    press(page, "Save")
    record = page.locator(".record").first
    expect(record).to_contain_text("Too quiet")
    expect(page.locator("#chosen")).to_be_empty()
    assert page.request.get(record.locator("audio").get_attribute("src")).body() == sent["buffer"]
    audit(page)

    model.transcript = "Ask about parking"
    press(record, "Transcribe")
    expect(record.locator("blockquote")).to_have_text("Ask about parking")
    record.get_by_role("link", name="#flat").click()
    press(record, "Make a task")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("Parking")
    dialog.get_by_label("Run it at").fill("2099-01-01T08:00")
    press(dialog, "Create")
    page.wait_for_url("**/tasks/task_*")
    assert "Ask about parking" in host.task("Parking")["prompt"]

    page.goto("/records?query=parking")
    choose(record, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No record matches")).to_be_visible()
    assert list((host.home / "records").iterdir()) == []


def test_a_recording_over_the_limit_is_refused_before_it_is_sent(host, page, tmp_path):
    with open(large := tmp_path / "large.wav", "wb") as file:
        file.truncate(501 << 20)
    page.goto("/records")
    page.set_input_files("[name=audio]", large)
    expect(page.locator(".toast")).to_have_text("A recording may hold 500 MiB at most.")
    with pytest.raises(Refused, match="only the Task Center uploads"):
        host.call("record create", upload={"name": "a.wav", "file": "RIFF"})


def test_things_are_made_linked_renamed_and_merged(host, page, audit):
    host.call("thing create", name="Lease", summary="Ends in May.")
    record = host.call("record create", text="Two quotes")["record"]["id"]
    page.goto("/things")
    press(page, "New Thing")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("Move")
    press(dialog, "Create")
    press(page, "Add a link")
    dialog.get_by_label("The id").fill(record)
    press(dialog, "Add")
    expect(page.get_by_role("link", name="Two quotes")).to_have_attribute(
        "href", f"/records/{record}"
    )
    press(page, "Edit")
    dialog.get_by_label("Name").fill("Office move")
    dialog.get_by_label("Where it stands").fill("Signed.")
    press(dialog, "Save")
    expect(page.locator(".command")).to_have_text("#office-move")
    audit(page)
    choose(page, "Merge into another")
    press(dialog, "Merge")
    expect(page.locator(".prose")).to_have_text("Ends in May. Signed.")
    press(page, "Remove the link")
    expect(page.get_by_text("Nothing is linked yet")).to_be_visible()


def test_a_profile_has_its_own_memory_notes_and_skills(host, page, tmp_path, audit):
    page.goto("/memory")
    press(page, "New profile")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("work")
    press(dialog, "Create")
    page.get_by_label("Notes about you").fill("I start at eight.")
    press(page, "Save")
    expect(page.locator("[name=_user_notes]")).to_have_value("I start at eight.")
    page.get_by_label("Notes about you").fill("")
    page.get_by_label("Persona").fill("Terse.")
    press(page, "Save")
    expect(page.locator("[name=_persona]")).to_have_value("Terse.")
    assert host.call("profile show", name="work")["profile"]["userNotes"] == ""

    page.get_by_role("link", name="Memories").click()
    press(page, "Add a memory")
    dialog.get_by_role("textbox").fill("Releases are on Monday.")
    press(dialog, "Remember")
    choose(page.locator(".rows"), "Edit")
    dialog.get_by_role("textbox").fill("Releases are on Thursday.")
    press(dialog, "Save")
    expect(page.locator(".fact")).to_have_text("Releases are on Thursday.")
    audit(page)
    page.locator("select[name=profile]").select_option("default")
    expect(page.get_by_text("Releases are on")).to_have_count(0)

    (folder := tmp_path / "ship").mkdir()
    (folder / "SKILL.md").write_text("---\nname: ship\ndescription: Ships.\n---\nBuild **first**.")
    page.goto("/skills?profile=work")
    press(page, "Add a skill")
    dialog.get_by_label("Folder").fill(str(folder))
    press(dialog, "Add")
    page.get_by_role("link", name="ship").click()
    expect(page.locator(".prose strong")).to_have_text("first")
    assert host.call("skill list")["items"] == []


def test_a_review_is_switched_on_its_change_undone_and_its_tokens_counted(new_host, model, browse):
    host = new_host.start()
    host.configure(model.config())
    page = browse(host)
    page.goto("/memory/reviews")
    switch = page.get_by_role("switch", name="Self-Review")
    switch.click()
    expect(switch).to_be_checked()
    thinking = Hang(call("change_notes", new="Likes tea.", why="Said so"))
    model.script(text("Fine."), thinking, report())
    agent = host.call("agent create", workspace=str(host.workspace))["agent"]["agentId"]
    host.call("session start", agent=agent, prompt="I like tea", wait=True)
    notes = page.context.new_page()
    notes.goto("/memory/notes")
    host.call("task run-now", id="Self-Review", wait=False)
    thinking.arrived.wait(30)
    thinking.release()
    expect(notes.get_by_label("Notes about you")).to_have_value("Likes tea.")
    expect(page.locator("ins")).to_have_text("Likes tea.")
    eventually(lambda: host.task("Self-Review")["executionState"] == "idle")
    press(page, "Undo")
    expect(page.locator(".changes .badge")).to_have_text("Undone")
    assert host.call("profile show", name="default")["profile"]["userNotes"] == ""
    switch.click()
    expect(switch).not_to_be_checked()

    usage = page.context.new_page()
    usage.goto("/usage?days=7")
    expect(usage.locator(".stat").first).to_contain_text("330 tokens")
    expect(usage.get_by_role("row", name="Self-Review")).to_contain_text("220")
    expect(usage.locator(".chart").first.locator("rect")).to_have_count(7)


def test_devices_pair_talk_go_down_and_are_removed(host, model, page, browse, tmp_path):
    def on_loopback(page):
        dialog = page.get_by_role("dialog")
        dialog.get_by_text("Network options").click()
        dialog.get_by_label("Listen only").fill("127.0.0.1")
        dialog.get_by_label("Port").fill("0")
        return dialog

    with Host(tmp_path / "server", model.config()) as server:
        there = browse(server.start())
        there.goto("/hosts")
        press(there, "Invite a device")
        press(on_loopback(there), "Make an invitation")
        page.goto("/hosts")
        press(page, "Enter an invitation")
        dialog = on_loopback(page)
        dialog.get_by_label("The invitation").fill(there.locator("#invited .command").inner_text())
        dialog.get_by_label("What to call").fill("server")
        press(dialog, "Pair")
        expect(page.locator("#devices .badge")).to_have_text("Online")
        free = server.call("agent create", workspace=str(host.workspace), permissionMode="full")[
            "agent"
        ]
        there.goto(f"/agents/{free['agentId']}")
        choose(there.locator("main"), "Open to devices")
        there.get_by_label("Open it with no sandbox").check()
        press(there.get_by_role("dialog"), "Open to devices")
        expect(there.locator(".subtitle")).to_contain_text("Open to devices")
        server.call("agent close", id=free["agentId"])
        there.close()

        open_agent(server, host, name="photos")
        model.script(text("Hello from afar."), text("Still here."))
        page.goto("/agents")
        page.locator("#remote").get_by_role("link", name="photos").click()
        page.get_by_label("Start a conversation").fill("Hello")
        press(page, "Send")
        expect(page.get_by_role("log")).to_contain_text("Hello from afar.")
        page.get_by_label("Message", exact=True).fill("There?")
        press(page, "Send")
        expect(page.get_by_role("log")).to_contain_text("Still here.")
        assert "photos" not in Visitor(host).sign_in().get("/agents").text  # It asks no device.
        page.goto("/hosts")

    page.goto("/agents")
    expect(page.locator("#remote .badge")).to_have_text("Offline")
    page.goto("/hosts")
    choose(page.locator("#devices"), "Remove")
    press(dialog, "Remove")
    expect(page.locator(".toast")).to_contain_text("could not be told")
    expect(page.get_by_text("No paired devices")).to_be_visible()


def test_every_page_suits_a_phone_in_chinese_and_a_reader_can_change_nothing(host, browse, audit):
    host.call("agent create", workspace=str(host.workspace))
    host.call("record create", text="Long" * 200)
    host.call("memory add", text="Long" * 100)
    reader = copy.copy(host)
    reader.token = host.call("token create", scopes=["read"])["token"]
    page = browse(reader, phone=True, locale="zh-CN", color_scheme="dark")
    for name in PAGES:
        page.goto(f"/{name}")
        assert not page.locator("h1").inner_text().isascii(), name
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, name
        assert page.locator("main form[action^='/do/'], main button.primary").count() == 0, name
        audit(page)


def test_a_host_of_a_fleet_is_drained_and_resumed(postgres, tmp_path, browse, audit):
    with Fleet(tmp_path, postgres.new_database()) as fleet:
        a, b = fleet.start(fleet.home("a"), fleet.home("b", 'host_labels = ["gpu"]'))
        page = browse(a)
        page.goto("/hosts")
        press(row := page.locator("#host-b"), "Drain")
        press(page.get_by_role("dialog"), "Drain")
        expect(row.locator(".badge")).to_have_text("Drained")
        assert states(b) == {"a": "up", "b": "drained"}
        audit(page)
        press(row, "Resume")
        expect(row.locator(".badge")).to_have_text("Up")
        b.close()
        expect(row.locator(".badge")).to_have_text("Stopped")
        page.close()
