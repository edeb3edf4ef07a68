import csv
import io
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.latency.support import chiplets, ideal
from tuitune.latency.csv_file import MAX_ROWS, dump_csv, load_csv
from tuitune.model.errors import InputError

CLEAN = ",,,\n20.5,,,\n84.25,85,,\n83,86.5,21,\n"
VALUES = [20.5, 84.25, 85, 83, 86.5, 21]
REPORT = """CPU: AMD EPYC 7302 16-Core Processor
Num cores: 4
Num samples: 300

1) CAS latency on a single shared cache line

           0       1       2       3
      0
      1   20±0
    Min  latency: 20.5ns ±0.0 cores: (1,0)
    Max  latency: 86.5ns ±0.1 cores: (3,1)
    Mean latency: 63.4ns
"""


def load(text):
    return load_csv(io.BytesIO(text if isinstance(text, bytes) else text.encode()), "x.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n") + ",,,,\n,,,,\n",
        CLEAN.partition("\n")[2],
        "20.5\n84.25,85\n83,86.5,21",
        "20,5\n84,25;85\n83;86,5;21",
        '"","","",""\n"20,5","","",""\n"84,25","85","",""\n"83","86,5","21",""\n',
        f"root@pve1:~# core-to-core-latency 5000 --csv\n{REPORT}{CLEAN}root@pve1:~# \n",
        f"Latency of pve1,,,\n,,,\n{CLEAN}",
        "0,1,2,3\n" + CLEAN,
        ",0,1,2,3\n0,,,,\n1,20.5,,,\n2,84.25,85,,\n3,83,86.5,21,\n",
        "0,,,,\n1,20.5,,,\n2,84.25,85,,\n3,83,86.5,21,\n",
        "nan,nan,nan,nan\n20.5,NaN,nan,nan\n84.25,85,nan,nan\n83,86.5,21,nan\n",
        "0,20.5,84.25,83\n20.5,0,85,86.5\n84.25,85,0,21\n83,86.5,21,0\n",
        ",20,84.25,83\n21,,85,86.5\n84.25,85,,21\n83,86.5,21,\n",
        ",20.5,84.25,83\n,,85,86.5\n,,,21\n,,,\n",
    ],
)
def test_the_file_as_people_save_it(text):
    matrix = load(text)
    assert matrix.ns[np.tril_indices(4, -1)].tolist() == VALUES
    assert [group.cpus for group in matrix.groups] == [(0, 1), (2, 3)]
    assert (matrix.origin, matrix.method) == ("imported", None)


def test_a_first_row_of_rising_whole_numbers_is_no_header():
    matrix = load(",20,80,81\n22,,82,80\n80,82,,20\n81,80,20,\n")
    assert (matrix.cpus, matrix.between(0, 1)) == ((0, 1, 2, 3), 21)


def test_cpu_ids_that_someone_added_are_used():
    matrix = load("cpu,CPU2,CPU3,CPU8\nCPU2,,,\nCPU3,20,,\nCPU8,80,81,\n")
    assert (matrix.cpus, matrix.between(3, 8)) == ((2, 3, 8), 81)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no rows of numbers"),
        (REPORT, "--csv"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("85", "8S"), "line 3: '8S'"),
        (CLEAN.replace("21", "-21"), "line 4: '-21'"),
        (CLEAN.replace("21", "inf"), "line 4: 'inf'"),
        (CLEAN + CLEAN, "second matrix starts at line 6"),
        (",,,,,\n20.5,,,,,\n84,85,,,,\n", "end missing"),
        (CLEAN.removesuffix("83,86.5,21,\n"), "end missing"),
        (CLEAN.removesuffix("6.5,21,\n"), "line 4 is cut short"),
        (CLEAN.replace("84.25,85,,\n", ""), "line 3 should hold 2 values"),
        ("1.5,2.5,3.5\n4.5,5.5,6.5\n", "square"),
        pytest.param("1.5," * 3 * MAX_ROWS, "more than 2,048", id="wide"),
        pytest.param("1.5\n" * 5 * MAX_ROWS, "at most 2,048", id="long"),
    ],
)
def test_what_is_wrong_is_named(text, reason):
    with pytest.raises(InputError, match=r"x\.csv") as error:
        load(text)
    assert reason in str(error.value)


@given(
    st.lists(st.lists(st.sampled_from(["", "", "0", "1", "2", "3.5", "x", "cpu1", "nan", '"']), max_size=5), max_size=5)
)
def test_any_table_is_a_matrix_or_an_error(rows):
    with suppress(InputError):
        matrix = load("\n".join(map(",".join, rows)))
        assert sorted(cpu for group in matrix.groups for cpu in group.cpus) == list(matrix.cpus)


@given(st.integers(1, 3), st.integers(2, 4), st.sets(st.integers(0, 11), max_size=2), st.integers(0, 99))
def test_what_is_written_is_read_back_with_its_gaps(domains, cores, skipped, seed):
    matrix = ideal(chiplets(domains, cores))
    noise = np.random.default_rng(seed).uniform(1, 1.1, matrix.ns.shape)
    gone = np.isin(matrix.cpus, list(skipped))
    ns = np.where(gone | gone[:, None], np.nan, matrix.ns * noise * noise.T)
    text = dump_csv(replace(matrix, ns=ns))
    assert {len(row) for row in csv.reader(text.splitlines())} == {len(matrix.cpus)}
    np.testing.assert_allclose(load(text).ns, ns)


def test_every_published_matrix_gives_its_groups(machines):
    with (machines / "INDEX.tsv").open() as index:
        rows = [row for row in csv.DictReader(index, delimiter="\t") if row["groups"]]
    assert rows
    for row in rows:
        matrix = load((machines / row["file"]).read_bytes())
        assert (len(matrix.cpus), len(matrix.groups)) == (int(row["cpus"]), int(row["groups"])), row["file"]
        assert len({len(group.cpus) for group in matrix.groups}) == 1
