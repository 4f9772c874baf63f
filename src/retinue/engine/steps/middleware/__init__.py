"""LangChain's middleware around an agent's model calls and tool calls.

Its modules are imported only by a team that has some.
"""

from retinue.core.errors import Diverged, StoreError
from retinue.engine.actions.action import CallWaits
from retinue.engine.runtime.budget import OverBudget, StepAside
from retinue.engine.runtime.errors import TaskEnded

ENGINE_ERRORS = (CallWaits, Diverged, OverBudget, StepAside, StoreError, TaskEnded)
"""The errors that concern the run and not one call, so no middleware or model hears of them."""
