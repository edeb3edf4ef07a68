import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.latency.support import chiplets, ideal
from tuitune.latency.cache import CARRIED_PATH, carried_files, dump_matrix, load_cached, parse_matrix, store
from tuitune.latency.summary import as_data, headline
from tuitune.model.errors import TuituneError
from tuitune.system.files import LiveFiles
from tuitune.system.live.system import LiveSystem
from tuitune.system.memory import MemorySystem
from tuitune.system.tree import FileTree

TOPOLOGY = chiplets()
SAMPLE = Path(__file__).with_name("samples") / "latency-v1.json"


def with_file(path, text):
    class Files(LiveFiles):
        def read(self, wanted):
            return text if wanted == path else super().read(wanted)

    system = LiveSystem()
    system.files = Files()
    return system


def test_the_newest_matrix_comes_back_with_its_age():
    system, matrix = LiveSystem(), ideal(TOPOLOGY, taken_at=1000, skipped={20: "offline"})
    assert load_cached(system, TOPOLOGY) is None
    store(system, TOPOLOGY, matrix, whole=True)
    store(system, TOPOLOGY, ideal(TOPOLOGY, "load-store", taken_at=2000), whole=True)
    assert load_cached(system, TOPOLOGY).method == "load-store"
    cached = load_cached(system, TOPOLOGY, "cas")
    np.testing.assert_array_equal(cached.ns, matrix.ns)
    assert (cached.groups, cached.cores, cached.skipped) == (matrix.groups, matrix.cores, matrix.skipped)
    assert headline(cached, 1000 + 3 * 86400).endswith("measured 3 days ago")


def test_other_hardware_firmware_or_cpus_have_no_matrix():
    store(LiveSystem(), TOPOLOGY, ideal(TOPOLOGY), whole=True)
    assert load_cached(LiveSystem(), TOPOLOGY)
    assert not load_cached(LiveSystem(), chiplets(model="Another CPU"))
    assert not load_cached(LiveSystem(), chiplets(threads=1))
    assert not load_cached(with_file("/sys/class/dmi/id/bios_version", "F99"), TOPOLOGY)
    assert not load_cached(with_file("/sys/devices/system/cpu/cpu0/microcode/version", "0xabc"), TOPOLOGY)


def test_a_few_cpus_do_not_replace_the_whole_machine():
    system, matrix = LiveSystem(), ideal(TOPOLOGY)
    store(system, TOPOLOGY, matrix, whole=True)
    store(system, TOPOLOGY, matrix.only({0, 1}), whole=False)
    assert load_cached(system, TOPOLOGY).pairs_known == 120
    store(system, TOPOLOGY, matrix.only(range(15)), whole=True)
    assert load_cached(system, TOPOLOGY).pairs_known == 105


def test_a_few_cpus_do_not_hide_the_whole_machine_of_the_other_method():
    store(LiveSystem(), TOPOLOGY, ideal(TOPOLOGY, taken_at=1000), whole=True)
    store(LiveSystem(), TOPOLOGY, ideal(TOPOLOGY, "load-store", taken_at=2000).only({0, 1}), whole=False)
    assert load_cached(LiveSystem(), TOPOLOGY).method == "cas"


def test_a_folder_that_cannot_be_written_is_named(state_dir):
    state_dir.write_text("a file")
    with pytest.raises(TuituneError, match="could not be cached"):
        store(LiveSystem(), TOPOLOGY, ideal(TOPOLOGY), whole=True)


def test_a_recording_has_its_own_matrix_and_never_this_machines():
    store(LiveSystem(), TOPOLOGY, ideal(TOPOLOGY), whole=True)
    recording = MemorySystem(FileTree(), "recorded")
    assert load_cached(recording, TOPOLOGY) is None
    recording.files.put(CARRIED_PATH, carried_files(LiveSystem(), TOPOLOGY)[CARRIED_PATH])
    assert load_cached(recording, TOPOLOGY).origin == "recorded"


@pytest.mark.parametrize("key", json.loads(dump_matrix(ideal(TOPOLOGY))))
@pytest.mark.parametrize("damage", [None, "x", [], [[1]], {"a": 1}, 1e400])
def test_a_damaged_file_is_no_matrix_or_a_usable_one(key, damage):
    stored = json.loads(dump_matrix(replace(ideal(TOPOLOGY), taken_at=5))) | {key: damage}
    matrix = parse_matrix(json.dumps(stored))
    assert matrix is None or (matrix.between(0, 1) == 20 and "cas" in headline(matrix))
    assert matrix is None or json.dumps(as_data(matrix), allow_nan=False)


def test_the_first_stored_format_opens():
    matrix = parse_matrix(SAMPLE.read_text())
    assert (matrix.method, matrix.between(0, 2), matrix.spread_between(1, 0)) == ("cas", 84.5, 1.5)
    assert matrix.skipped == {3: "isolated"}
