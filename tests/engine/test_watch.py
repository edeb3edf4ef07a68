import pytest

from tests.engine.bench import pins
from tuitune.engine import watch as watching
from tuitune.engine.consent import FULL_CONSENT
from tuitune.engine.executor import Resolver, apply_layout
from tuitune.engine.journal.store import Journal, JournalError
from tuitune.engine.revert import revert
from tuitune.model.layout import SettingKey
from tuitune.simulator.demos.qemu import Guest, Qemu


@pytest.fixture
def watch(bench, monkeypatch):
    """Runs a script that yields to let a second pass, and then a revert. Returns how many full looks were taken."""

    def run(layout, script, *, signs_only=True):
        entry_id = apply_layout(
            bench.system, layout, consent=FULL_CONSENT, skip_absent=True, always_record=True
        ).entry_id
        sleep, look, looks = bench.system.sleep, Resolver.look, []

        def play(seconds):
            sleep(seconds)
            with monkeypatch.context() as patch:
                patch.setattr(bench.system, "sleep", sleep)
                if seconds >= 1 and next(script, "end") == "end":
                    assert revert(bench.system).ok

        if signs_only:
            monkeypatch.setattr(watching, "_THINGS_A_SECOND", 0.001)
        monkeypatch.setattr(Resolver, "look", lambda resolver: looks.append(1) or look(resolver))
        monkeypatch.setattr(bench.system, "sleep", play)
        watching.watch(bench.system, layout, entry_id, lambda report: None)
        return len(looks)

    return run


def seconds(count):
    yield from range(count)


def test_a_quiet_machine_is_not_read_again_and_again(bench, watch):
    assert watch(pins({"nic:eth0": "1", "vm:pg": "2", "process:absent": "3"}), seconds(100)) <= 3


def test_a_new_process_vm_or_thread_is_pinned_at_once_and_released_by_the_revert(bench, watch):
    born = []

    def script():
        for start in (
            lambda: bench.kernel.tasks.spawn("late"),
            lambda: Qemu(bench.kernel, Guest("new", manager="proxmox", vmid=102)).vcpus[0],
            lambda: bench.kernel.tasks.clone(bench.db, "heir"),
        ):
            yield from seconds(5)
            with bench.kernel.outside():
                born.append(start())
            yield
            assert born[-1].allowed == {3}

    watch(pins({"process:late": "3", "vm:new/vcpu": "3", "process:db/thread:heir": "3"}), script())
    assert [len(task.allowed) for task in born] == [8] * 3


def test_a_channel_change_is_mended_at_once(bench, watch):
    def script():
        yield from seconds(5)
        with bench.kernel.outside():
            bench.eth0.set_ethtool({"combined": 6})
        assert bench.queue(0).allowed != {5}
        yield
        assert bench.queue(0).allowed == {5}

    watch(pins({"nic:eth0": "5"}), script())


def test_another_programs_write_is_mended_although_a_namesake_confuses_one_selector(bench, watch):
    def script():
        with bench.kernel.outside():
            for _ in range(2):
                Qemu(bench.kernel, Guest("twin"))
        yield from seconds(5)
        bench.move(bench.db, 6)
        yield from seconds(2)
        assert bench.db.allowed == {1}

    watch(pins({"process:db": "1", "vm:twin": "2"}), script(), signs_only=False)


def test_it_outlasts_a_full_disk_and_writes_nothing_meanwhile(bench, watch, monkeypatch):
    def full(*_):
        raise JournalError("No space left on device")

    def script():
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "record", full)
            bench.move(bench.db, 6)
            yield from seconds(3)
            assert bench.db.allowed == {6}
        yield from seconds(2)
        assert bench.db.allowed == {1}

    watch(pins({"process:db": "1"}), script(), signs_only=False)


def test_a_long_watch_keeps_its_journal_small_and_its_originals(bench, watch, monkeypatch):
    monkeypatch.setattr(watching, "_JOURNAL_SLACK_BYTES", 1000)
    before, sizes = bench.masks(), []

    def script():
        for _ in range(150):
            bench.move(bench.db, 6)
            worker = bench.clone(bench.db, "short-lived")
            yield
            assert (bench.db.allowed, worker.allowed) == ({1}, {1})
            with bench.kernel.outside():
                bench.kernel.tasks.exit(worker)
            sizes.append(Journal(bench.system).size())

    settings = {SettingKey("nic", "eth0", "combined"): 6}
    watch(pins({"process:db": "1", "nic:eth0": "2", "vm:web/emulator": "0"}, settings), script())
    assert max(sizes) < 3 * sizes[0]
    assert bench.masks() == before
