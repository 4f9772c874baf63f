"""Why a process may write no more to a journal that it shares."""

from retinue.core.errors import StoreError


class Superseded(StoreError):
    """Another process has what this one was working on, so nothing more of it is written."""


class RunOver(Superseded):
    """Another process ended the run, so none takes the work over."""
