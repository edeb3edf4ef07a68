"""The kernel's own interrupts, under the same names whether they are traced or counted."""

from tuitune.noise.result import Cause

TIMER = Cause("timer", "local timer")
RESCHEDULE = Cause("ipi", "reschedule")
FUNCTION_CALL = Cause("ipi", "function call")
IRQ_WORK = Cause("ipi", "IRQ work")

# x86's tracepoints, and its rows of /proc/interrupts.
VECTORS = {
    "local_timer": TIMER,
    "reschedule": RESCHEDULE,
    "call_function": FUNCTION_CALL,
    "call_function_single": FUNCTION_CALL,
    "irq_work": IRQ_WORK,
}
ROWS = {"RES": RESCHEDULE, "CAL": FUNCTION_CALL, "IWI": IRQ_WORK}

SOFTIRQS = tuple(
    Cause("softirq", name)
    for name in ("HI", "TIMER", "NET_TX", "NET_RX", "BLOCK", "IRQ_POLL", "TASKLET", "SCHED", "HRTIMER", "RCU")
)


def irq_cause(number: int, handler: str) -> Cause:
    """On arm and RISC-V, timers and IPIs are numbered IRQs too."""
    if handler in ("arch_timer", "riscv-timer", "twd"):
        return TIMER
    return Cause("ipi", "IPI") if handler.partition("-")[0] == "IPI" else Cause("irq", handler, number)
