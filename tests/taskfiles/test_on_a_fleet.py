import pytest

from tests.support.fleet import Fleet
from tests.support.host import alive, eventually, pid_in

pytestmark = pytest.mark.long


def test_files_applied_at_one_host_run_change_and_end_at_another(postgres, tmp_path):
    def write(name, head):
        (fleet.workspace / f"{name}.md").write_text(f"---\n{head}\nhost: b\n---\n")

    def apply(host):
        counts = host.call("apply", path=str(fleet.workspace), prune=True)["counts"]
        return {action: count for action, count in counts.items() if count}

    with Fleet(tmp_path, postgres.new_database(), "") as fleet:
        a, b = fleet.home("a"), fleet.home("b")
        fleet.start(a, b)
        (fleet.workspace / "inbox").mkdir()
        write("slow", "once: yes\nscript: echo $$ > pid; exec sleep 600")
        write("event", "on-file: inbox/*.csv\nscript: 'true'")
        write("later", "at: 2099-01-01\nscript: 'true'")
        assert apply(a) == {"create": 3}
        assert apply(b) == {"unchanged": 3}
        (fleet.workspace / "inbox/new.csv").touch()
        assert [(it["cause"], it["host"]) for it in a.settled("event")] == [("file", "b")]

        pid = pid_in(fleet.workspace / "pid")
        (fleet.workspace / "slow.md").unlink()
        write("later", "once: yes\nscript: echo now")
        assert apply(a) == {"update": 1, "unchanged": 1, "prune": 1}
        eventually(lambda: not alive(pid))
        assert a.settled("later")[0]["output"].strip() == "now"
