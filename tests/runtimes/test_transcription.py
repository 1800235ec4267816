"""Audio to text."""

import pytest

from tests.support.model_server import Raw, error
from wakeful.errors import WakefulError

SETTING = 'transcription_model = "local:ears"\n'


@pytest.fixture
def audio(rig, model, tmp_path):
    rig.configure(f'{SETTING}{model.config()}api_key_env = "KEY"')
    rig.secrets.set("KEY", "key-value")
    (tmp_path / "memo.wav").write_bytes(b"RIFF\0sound")
    return tmp_path / "memo.wav"


def refusal(rig, path):
    with pytest.raises(WakefulError) as raised:
        rig.wait(rig.runtime.transcribe(path))
    return f"{raised.value.code} {raised.value.message}"


def test_audio_is_transcribed_only_with_a_model(rig, model, audio):
    model.transcript = " 买牛奶 "
    assert rig.wait(rig.runtime.transcribe(audio)) == "买牛奶"
    rig.configure(model.config())
    assert rig.wait(rig.runtime.transcribe(audio)) is None
    (upload,) = model.uploads
    assert upload.key == "key-value"
    assert all(part in upload.raw for part in (b"ears", b'"memo.wav"', b"RIFF\0sound"))


@pytest.mark.parametrize(
    ("answer", "told"),
    [(error(401, "Bad key-value"), "Bad [secret]"), (Raw(200, "<html>"), "sent no transcript")],
)
def test_a_servers_fault_is_explained(rig, model, audio, answer, told):
    model.transcript = answer
    said = refusal(rig, audio)
    assert said.startswith("transcription_failed")
    assert told in said


def test_what_cannot_be_transcribed_is_refused(rig, model, audio, dead_url):
    assert refusal(rig, audio.parent).startswith("audio_unreadable")
    rig.configure(SETTING + model.config("anthropic"))
    assert refusal(rig, audio).startswith("transcription_unsupported")
    rig.configure(f'{SETTING}[providers.local]\nbase_url = "{dead_url}"')
    assert "gave no answer" in refusal(rig, audio)
