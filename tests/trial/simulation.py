"""Trials of made-up runs, shuffled and stopped as the runner does it. benchmarks/trial.py runs many of them."""

import random
from itertools import count

from tuitune.model.layout import Layout
from tuitune.trial.budget import Budget
from tuitune.trial.candidates import Candidate
from tuitune.trial.comparison import TRIVIAL
from tuitune.trial.metrics import THROUGHPUT
from tuitune.trial.results import Results, conclude

NOISES = {
    "plain": lambda chance, _: chance.gauss(1, 0.03),
    "drift": lambda chance, run: chance.gauss(1, 0.03) * (1 + 0.02 * run),
    "outliers": lambda chance, _: chance.gauss(1, 0.03) * (chance.uniform(2, 10) if chance.random() < 0.15 else 1),
    "bands": lambda chance, _: chance.gauss(1, 0.01) * chance.choice([65, 83, 99]),
}


def simulate(noise, effects, seed, budget=Budget(), trivial=TRIVIAL, seconds_a_round=0):  # noqa: B008
    chance, runs, rounds = random.Random(seed), count(), []
    candidates = [Candidate(f"{index}.toml", Layout()) for index in range(len(effects))]
    arms = [(None, 1), *zip(candidates, effects, strict=True)]
    while True:
        order = chance.sample(arms, len(arms))
        rounds.append({arm: {THROUGHPUT: NOISES[noise](chance, next(runs)) * effect} for arm, effect in order})
        so_far = Results("made up", candidates, rounds, trivial)
        if results := conclude(so_far, budget, len(rounds) * seconds_a_round):
            return results


def verdicts(results):
    return [series.comparison.verdict for series in results.layouts]
