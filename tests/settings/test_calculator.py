import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.model.drivers import usecs_mode
from tuitune.settings.calculator import coalescing_window, irq_ceiling


def test_the_gigabit_router():
    assert coalescing_window(1000, 1500, 256).frame_us == pytest.approx(12.3, abs=0.05)
    jumbo = coalescing_window(1000, 9216, 256)
    assert jumbo.frame_us == pytest.approx(74, abs=0.05)
    assert jumbo.shortest_us < 150 < jumbo.longest_us == pytest.approx(172, abs=0.05)
    assert jumbo.suggested_us == 150
    assert irq_ceiling(125) == 8000


def test_a_small_ring_leaves_no_window():
    assert coalescing_window(1000, 9216, 128).suggested_us is None


@given(st.integers(10, 800_000), st.integers(68, 9978), st.integers(64, 8192))
def test_a_suggestion_is_inside_its_window(speed, mtu, ring):
    window = coalescing_window(speed, mtu, ring)
    if window.suggested_us is None:
        assert window.longest_us < window.shortest_us + 1
    else:
        assert window.shortest_us <= window.suggested_us <= window.longest_us


@pytest.mark.parametrize(
    ("driver", "usecs", "mode"),
    [
        ("igb", 1, "dynamic"),
        ("igb", 3, "dynamic, conservative"),
        ("igb", 10, None),
        ("ixgbe", 1, "dynamic"),
        ("ixgbe", 3, None),
        ("mlx5_core", 1, None),
    ],
)
def test_small_values_can_be_modes(driver, usecs, mode):
    assert usecs_mode(driver, usecs) == mode
