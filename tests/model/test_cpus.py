import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.model.cpus import format_cpu_order, format_cpus, format_mask, parse_cpu_order, parse_cpus, parse_mask
from tuitune.model.errors import InputError
from tuitune.model.text import natural_key, printable
from tuitune.wording.numbers import compact

cpu_ids = st.integers(0, 600)


@given(st.frozensets(cpu_ids))
def test_lists_and_masks_round_trip(cpus):
    assert parse_cpus(format_cpus(cpus)) == cpus
    assert parse_mask(format_mask(cpus)) == cpus


@given(st.lists(cpu_ids, unique=True))
def test_an_order_survives(cpus):
    assert parse_cpu_order(format_cpu_order(cpus)) == tuple(cpus)


@given(st.text("0123456789-, x\t"))
def test_any_text_is_a_list_or_an_input_error(text):
    try:
        cpus = parse_cpus(text)
    except InputError:
        return
    assert parse_cpus(format_cpus(cpus)) == cpus


@pytest.mark.parametrize("text", ["0-2,8", " 0 - 2 , 8\r\n", "0 1 2 8", "0–2,8,", "8,0-2,1"])
def test_a_list_as_people_type_it(text):
    assert parse_cpus(text) == {0, 1, 2, 8}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("7-4", "did you mean 4-7"),
        ("99999", "no CPU 99999"),
        ("0xff", "not a CPU list"),
        ("-1", "list"),
        ("00000000,00000004", "looks like a mask"),
        ("0-8000,1-8000,2-8000", "over and over"),
    ],
)
def test_a_bad_list_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_cpus(text)


def test_masks_have_the_kernels_commas_and_hwlocs_empty_words():
    assert format_mask({0, 32}) == "1,00000001"
    assert parse_mask("0x00000020,,0x0") == {69}


@given(st.floats(0, 9e14))
def test_a_compact_number_fits_five_cells(number):
    assert len(compact(number)) <= 5


@given(st.text())
def test_no_name_reaches_the_terminal_as_a_control(name):
    assert printable(name).isprintable()


def test_numbers_in_names_sort_by_value():
    assert sorted(["eth10", "eth2", "eth1"], key=natural_key) == ["eth1", "eth2", "eth10"]
