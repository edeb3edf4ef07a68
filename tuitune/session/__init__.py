"""Sampling, staging, undo and apply, without any interface."""

from tuitune.session.session import Session

__all__ = ["Session"]
