import pytest
from hypothesis import given
from hypothesis import strategies as st

from tuitune.model.devices import Nic
from tuitune.model.drivers import usecs_mode
from tuitune.settings.calculator import coalescing_window, irq_ceiling, saving_delay


def test_the_gigabit_router():
    assert coalescing_window(1000, 1500, 256).frame_us == pytest.approx(12.3, abs=0.05)
    jumbo = coalescing_window(1000, 9216, 256)
    assert jumbo.frame_us == pytest.approx(74, abs=0.05)
    assert jumbo.shortest_us < 150 < jumbo.longest_us == pytest.approx(172, abs=0.05)
    assert jumbo.round_figure() == 150
    assert irq_ceiling(125) == 8000


def test_a_small_ring_leaves_no_window():
    assert not coalescing_window(1000, 9216, 128).is_open


@given(st.integers(10, 800_000), st.integers(68, 9978), st.integers(64, 8192))
def test_a_suggestion_is_inside_its_window(speed, mtu, ring):
    window = coalescing_window(speed, mtu, ring)
    if window.round_figure() is None:
        assert window.longest_us < window.shortest_us + 1
    else:
        assert window.shortest_us <= window.round_figure() <= window.longest_us


@given(
    st.sampled_from([1000, 25_000, 100_000]),
    st.sampled_from([256, 1024, 8192]),
    st.sampled_from(["igb", "ixgbe", "mlx5_core"]),
    st.integers(0, 300),
    st.booleans(),
    st.integers(0, 500_000),
)
def test_a_saving_delay_never_allows_more_interrupts(speed, ring, driver, usecs, adaptive, rate):
    nic = Nic("eth0", "port", driver=driver, ethtool={"rx-usecs": usecs, "adaptive-rx": adaptive})
    if suggested := saving_delay(coalescing_window(speed, 9000, ring), nic, "rx", rate):
        assert usecs_mode(driver, suggested) is None
        if adaptive or (usecs and usecs_mode(driver, usecs)):
            assert irq_ceiling(suggested) <= rate + 1e-6
        else:
            assert suggested > usecs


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
