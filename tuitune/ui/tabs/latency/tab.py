"""Shows the session's matrix, and measures a new one."""

import time
from functools import partial
from threading import Event

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widgets import Static

from tuitune.latency.cache import load_cached
from tuitune.latency.heatmap.pictures import Numbers
from tuitune.latency.heatmap.styles import legend
from tuitune.latency.matrix import METHODS, LatencyMatrix, Method
from tuitune.latency.measurement import Measurement, measure_latency, why_unmeasurable
from tuitune.latency.pair_sampler import PairSampler
from tuitune.latency.summary import METHOD_WORDS, caveats, provenance
from tuitune.model.cpu_domains import cpus_named
from tuitune.model.cpus import CpuSet
from tuitune.model.errors import TuituneError
from tuitune.model.text import counted
from tuitune.ui.control.context import Context
from tuitune.ui.tabs.base import Tab
from tuitune.ui.tabs.latency.details import LatencyDetails
from tuitune.ui.tabs.latency.heatmap import Heatmap
from tuitune.ui.toolkit.actions import Action
from tuitune.ui.toolkit.dialogs import Prompt
from tuitune.ui.toolkit.lines import PLAIN, Line, justify, meter, plain, width_of
from tuitune.wording.progress import Progress

_STEPS = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
_JUMPS = {"pageup": (-1, 0), "pagedown": (1, 0), "home": (0, -1), "end": (0, 1)}
_INVITATION = (
    "Nothing has been measured yet.\n\n"
    "m times a cache line's journey between every pair of CPUs,\n"
    "one pair at a time. It takes about a second for 64 CPUs."
)


class LatencyTab(Tab):
    DEFAULT_CSS = """
    LatencyTab Heatmap { width: 1fr; height: 1fr; }
    LatencyTab LatencyDetails { width: 34; height: 1fr; }
    """

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._heatmap = Heatmap(has_blocks=not (context.app.no_color or context.app.ascii_only))
        self._heatmap.border_subtitle = "ns, half a round trip"
        self._details = LatencyDetails(self._heatmap)
        self._panes = Horizontal(self._heatmap, self._details)
        self._empty = Static(classes="empty")
        self._chosen_method: Method | None = None
        self._progress: Progress | None = None  # None unless it is measuring
        self._stop = Event()

    def compose(self) -> ComposeResult:
        yield self._panes
        yield self._empty

    def on_unmount(self) -> None:
        self._stop.set()

    def update_view(self) -> None:
        matrix = self._heatmap.matrix = self.session.latency
        appears = matrix is not None and not self._panes.display
        self._panes.display, self._empty.display = matrix is not None, matrix is None
        if matrix is None:
            why = why_unmeasurable(self.session.system)
            absent = f"There is no latency matrix here, and none can be measured: {why}." if why else _INVITATION
            self._empty.update(plain("Measuring…" if self._progress else absent))
            return
        self._heatmap.set_title(METHOD_WORDS[matrix.method])
        self._details.set_title("Measuring" if self._progress else provenance(matrix, time.time()).capitalize())
        self._heatmap.redraw()
        self._details.redraw()
        if appears:
            self.screen.set_focus(self._heatmap)

    def actions(self) -> list[Action]:
        heatmap, empty, busy = self._heatmap, self._why_empty, self._why_not_measure
        other = next(method for method in METHODS if method != self._method)
        stop = Action("escape", "stop", "Stop measuring and keep what is known", self._stop.set, footer=1)
        return [
            stop if self._progress else Action("m", "measure", "Measure every pair", self.measure, busy, footer=1),
            Action("z", "zoom", f"Show {heatmap.next_zoom().value}", self._zoom, empty, footer=1),
            Action("v", f"use {other}", f"Switch to the {other} method", partial(self._use, other), busy, footer=2),
            Action("M", "some CPUs", "Measure the CPUs that you name, even isolated ones", self._ask, busy, footer=3),
            *(
                Action(key, "move", f"Move the cursor {key}", partial(heatmap.move, *way))
                for key, way in _STEPS.items()
            ),
            *(
                Action(key, "jump", f"Move one domain {word}", partial(heatmap.jump, *way))
                for (key, way), word in zip(_JUMPS.items(), _STEPS, strict=True)
            ),
        ]

    def status(self, width: int) -> Line:
        matrix, picture, key = self._heatmap.matrix, self._heatmap.picture, []
        if matrix and picture:
            is_numbers, has_estimates = isinstance(picture, Numbers), bool(matrix.pairs_estimated)
            key = legend(picture.scale, self._heatmap.heat_styles, numbers=is_numbers, estimates=has_estimates)
        if self._progress is None:
            return key
        progress = [*meter(self._progress.share, 12, self.palette), (f" {self._progress}", PLAIN)]
        return justify(progress, key, width) if width_of([*progress, *key]) < width else progress

    def measure(self, named: CpuSet | None = None) -> None:
        if why := self._why_not_measure():
            self.context.tell(why)
            return
        self._stop.clear()
        self._progress = Progress(0, 0, "pairs")
        self.context.workers.start(partial(self._work, self._method, named), self._finish, self._fail)
        self.context.changed()

    def on_heatmap_moved(self) -> None:
        self._details.redraw()
        self.context.status_changed()

    def _advance(self, matrix: LatencyMatrix, progress: Progress) -> None:
        self._progress = progress
        self._show(matrix)

    @property
    def _method(self) -> Method:
        shown = self.session.latency
        return self._chosen_method or (shown and shown.method) or "cas"

    def _work(self, method: Method, named: CpuSet | None) -> Measurement:
        def report(sampler: PairSampler) -> None:
            self.context.app.call_later(self._advance, sampler.matrix(), sampler.progress())

        system, inventory = self.session.system, self.session.inventory
        return measure_latency(system, inventory, method, named=named, report=report, should_stop=self._stop.is_set)

    def _fail(self, error: TuituneError) -> None:
        self._progress = None
        self.context.complain(error)

    def _finish(self, result: Measurement) -> None:
        self._progress = None
        matrix = result.matrix
        self._show(matrix)
        if not matrix.pairs_known:
            self.context.complain("\n".join(["No pair of CPUs could be measured.", *caveats(matrix)]))
        elif result.cache_problem:
            self.context.complain(result.cache_problem)
        else:
            verb = "Stopped after" if result.stopped else "Measured"
            self.context.tell(f"{verb} {counted(matrix.pairs_known, 'pair')} in {matrix.seconds:.2g} s")

    def _show(self, matrix: LatencyMatrix) -> None:
        if matrix.pairs_known:
            self.session.latency = matrix
        self.context.changed()

    def _use(self, method: Method) -> None:
        self._chosen_method = method
        if cached := load_cached(self.session.system, self.session.inventory.topology, method):
            self._show(cached)
        else:
            self.measure()

    def _ask(self) -> None:
        explanation = "A CPU list, such as 2-5,8. Isolated CPUs, and those with a polling thread, are probed too."
        topology = self.context.session.inventory.topology
        self.context.open(
            Prompt("Measure some CPUs", explanation, lambda text: cpus_named(text, topology), self.measure)
        )

    def _zoom(self) -> None:
        self._heatmap.zoom = self._heatmap.next_zoom()
        self._heatmap.redraw()

    def _why_empty(self) -> str | None:
        return None if self.session.latency else "Nothing has been measured yet"

    def _why_not_measure(self) -> str | None:
        if why := why_unmeasurable(self.session.system):
            return f"Nothing can be measured: {why}"
        return "It is measuring already; esc stops it" if self._progress else None
