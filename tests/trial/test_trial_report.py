import pytest

from tests.trial.test_candidates import PG
from tuitune.trial.candidates import Candidate, in_steps
from tuitune.trial.metrics import FIO_IOPS, FIO_LATENCY, THROUGHPUT
from tuitune.trial.report import Tones, history_note, report
from tuitune.trial.results import Results


def text_of(results, width=80):
    return ["".join(text for text, _ in line) for line in report(results, Tones(), width)]


def stepped():
    candidate = in_steps(PG)
    microseconds = dict(zip((None, *candidate.steps), (100, 90, 90, 63, 63), strict=True))
    round_ = {key: {FIO_LATENCY: value / 1e6, FIO_IOPS: 1e6 / value} for key, value in microseconds.items()}
    return Results("fio a.fio", [candidate], [round_] * 15, 0.01)


def test_each_step_shows_what_it_earned():
    (result,) = stepped().as_data()["results"]
    assert (result["layout"], result["change"], result["verdict"]) == ("pg.toml", pytest.approx(-0.37), "better")
    assert [(step["layout"], round(step["change"], 3), step["verdict"]) for step in result["steps"]] == [
        ("coalescing", -0.1, "better"),
        ("IRQ pins", 0, "unclear"),
        ("thread pins", -0.3, "better"),
        ("idle states", 0, "unclear"),
    ]
    assert [(also["metric"], also["verdict"]) for also in result["also"]] == [("iops", "better")]
    assert "+ thread pins: 63.0 µs, better, -30.0%" in history_note(stepped())
    assert max(map(len, text_of(stepped()))) <= 80


def test_the_plot_shows_bands_and_the_best_layout_wins():
    good, best = Candidate("good\x1b[2J", PG.layout), Candidate("best", PG.layout)
    rounds = [
        {None: {THROUGHPUT: band * 1e9}, good: {THROUGHPUT: 98e9}, best: {THROUGHPUT: 99e9}}
        for band in (65, 83, 91) * 5
    ]
    results = Results("iperf3", [good, best], rounds, 0.01)
    table_row, plot_row = (line for line in text_of(results) if line.startswith("present"))
    assert table_row.split() == ["present", "83.0", "Gb/s", "65.0", "Gb/s", "31.3%"]
    assert plot_row.replace("·", "").split() == ["present", "555"]
    assert results.winner is best
    assert "".join(text_of(results)).isprintable()


def test_the_best_layout_wins_when_the_present_state_scores_zero():
    good, best = Candidate("good", PG.layout), Candidate("best", PG.layout)
    round_ = {None: {THROUGHPUT: 0}, good: {THROUGHPUT: 5}, best: {THROUGHPUT: 50}}
    assert Results("iperf3", [good, best], [round_] * 13, 0.01).winner is best


@pytest.mark.parametrize(
    ("runs", "words"),
    [
        ([51, 132], "a: too noisy to tell."),
        ([100.5, 112], "a: too noisy to tell."),
        ([99, 101], "a: the change may be nothing, and is at most 3%."),
        ([100.5, 102.5], "a: the change may be less than 1%, and is at most 3%."),
    ],
)
def test_only_a_narrow_interval_around_zero_may_be_nothing(runs, words):
    layout = Candidate("a", PG.layout)
    rounds = [{None: {THROUGHPUT: 100}, layout: {THROUGHPUT: run}} for run in runs * 4]
    assert text_of(Results("iperf3", [layout], rounds, 0.01))[-1] == words
