"""A LangChain tool as one of ours."""

import functools
import inspect
from contextlib import suppress
from typing import Annotated, Any

from langchain_core.callbacks import BaseCallbackHandler, dispatch_custom_event
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.tools import BaseTool, InjectedToolArg, StructuredTool, ToolException
from langchain_core.tools import Tool as SimpleTool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool
from langsmith import tracing_context
from pydantic import BaseModel, Field, PlainSerializer, ValidationError, create_model

from retinue.core.errors import Mistake
from retinue.core.hints import hint_of
from retinue.core.schemas import portable_parameters, refuse_unknown
from retinue.core.threads import in_thread
from retinue.core.validation import describe
from retinue.toolkit.arguments import plain, validated
from retinue.toolkit.injection import Injected, bound_keywords, injected, member_names
from retinue.toolkit.results import read_result
from retinue.toolkit.tool import Failed, Tool, ToolContext

# LangChain passes these to a tool's function by itself.
_ITS_OWN = {"callbacks", "run_manager"}


def from_langchain(original: BaseTool) -> Tool:
    if isinstance(original, StructuredTool | SimpleTool):
        blocking, bodies = original.coroutine is None, [original.func, original.coroutine]
    else:
        blocking = type(original)._arun is BaseTool._arun
        bodies = [original._run, original._arun]
    hints, marked = _read_signatures(original, [body for body in bodies if body])
    filled = {name: each for name, each in marked.items() if each.hint is not RunnableConfig}
    bound = {name for body in bodies if body for name in bound_keywords(body)}
    unhandled = {"handle_tool_error": False, "handle_validation_error": False}
    tool = _with_hidden(original, filled).model_copy(update=unhandled)
    schema: Any = tool.args_schema
    is_model = hasattr(schema, "model_validate")
    takes_any = getattr(schema, "model_config", {}).get("extra") == "allow"
    if schema is None:  # a tool of one text takes it under any name
        takes_any = isinstance(tool, SimpleTool) or bool(inspect.getfullargspec(tool._run).varkw)
    parameters = _without(
        convert_to_openai_tool(tool)["function"].get("parameters", {}), {*marked, *bound}
    )
    withheld = {*marked, *bound, *(_ITS_OWN - parameters.get("properties", {}).keys())}
    # Given a call's id, LangChain makes text of the result, and may shorten it.
    needs_id = not is_model and any(each.source == "call_id" for each in filled.values())

    def offered(arguments: dict[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in arguments.items() if name not in withheld}
        if not takes_any:
            refuse_unknown(parameters, given)
        return given

    async def call(arguments: dict[str, Any], context: ToolContext) -> str:
        given = _past_strictness(schema, offered(arguments)) if is_model else offered(arguments)
        request = {"type": "tool_call", "name": tool.name, "args": given | context.injected}
        request["id"] = context.call if needs_id else None  # type: ignore[assignment]
        invoke = functools.partial(in_thread, tool.invoke) if blocking else tool.ainvoke
        config = RunnableConfig(callbacks=[_CustomEventRelay(ensure_config())])
        try:
            # The engine traces the call itself, once secrets are out of its result.
            with tracing_context(enabled=False):
                reply = await invoke(request, config)
        except ValidationError as error:
            _raise_as_handled(original.handle_validation_error, error)
            raise Mistake(describe(error)) from None
        except ToolException as error:
            _raise_as_handled(original.handle_tool_error, error)
            raise
        context.effects.ends_task |= tool.return_direct
        return await read_result(reply, context)

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        given = offered(arguments)
        if not is_model:  # LangChain passes these on as they are
            return given
        return {
            name: plain(value) for name, value in validated(schema, given) if name not in withheld
        }

    return Tool(
        tool.name,
        tool.description,
        portable_parameters(parameters),
        call,
        validate=validate,
        member_names=member_names({k: v for k, v in hints.items() if k not in marked}),
        injected=filled,
        withheld=withheld,
        source=original,
    )


def _raise_as_handled(handler: Any, error: Exception) -> None:
    """LangChain would return the handler's words, and they would pass for a result."""
    if handler:
        said = handler(error) if callable(handler) else error if handler is True else handler
        text = describe(said) if isinstance(said, ValidationError) else str(said)
        raise Failed.saying(text) from None


class _CustomEventRelay(BaseCallbackHandler):
    """Of all that a tool tells its callbacks, passes on only its custom events."""

    def __init__(self, outside: RunnableConfig) -> None:
        self._outside = outside

    def on_custom_event(self, name: str, data: Any, **_: Any) -> None:
        dispatch_custom_event(name, data, config=self._outside)


def _read_signatures(
    tool: BaseTool, bodies: list[Any]
) -> tuple[dict[str, Any], dict[str, Injected]]:
    """The parameters' hints, and those that are injected. A schema may leave such a one out."""
    schema: Any = tool.args_schema
    hints = dict(get_all_basemodel_annotations(schema)) if isinstance(schema, type) else {}
    fields = getattr(schema, "model_fields", {})
    optional = {name for name, field in fields.items() if not field.is_required()}
    marks = [injected(name, hint, name in optional) for name, hint in hints.items()]
    for body in bodies:
        with suppress(TypeError, ValueError):  # a built-in function may have no signature
            for name, parameter in inspect.signature(body).parameters.items():
                with suppress(NameError, TypeError):
                    hints.setdefault(name, hint := hint_of(body, name))
                    marks.append(injected(name, hint, parameter.default is not parameter.empty))
    return hints, {each.name: each for each in reversed(marks) if each}


def _with_hidden(tool: BaseTool, filled: dict[str, Injected]) -> BaseTool:
    """A copy whose schema hides the injected parameters, and passes their values on untouched."""
    schema: Any = tool.args_schema
    if not (filled and isinstance(schema, type) and issubclass(schema, BaseModel)):
        return tool
    hidden = Annotated[Any, InjectedToolArg, PlainSerializer(lambda _: None)]
    fields: dict[str, Any] = {}
    for name in filled:
        field = schema.model_fields.get(name)
        default = field and not field.is_required() and field.get_default(call_default_factory=True)
        fields[name] = hidden, Field(default if field else None, alias=name, alias_priority=2)
    own = create_model(schema.__name__, __base__=schema, __doc__=schema.__doc__, **fields)
    return tool.model_copy(update={"args_schema": own})


def _without(parameters: dict[str, Any], hidden: set[str]) -> dict[str, Any]:
    shown = dict(parameters)
    if hidden:
        shown["properties"] = {
            k: v for k, v in shown.get("properties", {}).items() if k not in hidden
        }
        shown["required"] = [name for name in shown.get("required", ()) if name not in hidden]
    return shown


def _past_strictness(schema: Any, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments as Python's own types, if the schema takes no others and they are valid."""
    if "'strict': True" not in _core_schema_of(schema):
        return given
    with suppress(Mistake):
        valid = validated(schema, given)
        return {name: getattr(valid, name, value) for name, value in given.items()}
    return given


@functools.lru_cache(maxsize=256)
def _core_schema_of(schema: Any) -> str:
    return repr(schema.__pydantic_core_schema__)
