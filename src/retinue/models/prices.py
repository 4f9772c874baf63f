"""What a call costs, in US dollars."""

from retinue.core.threads import in_thread
from retinue.models.connection import Connection

_loaded = False


async def load_prices(connection: Connection) -> None:
    """Call before `cost_of`. Reading the price list takes half a second, so it is off the loop."""
    global _loaded
    if not (_loaded or connection.embedded or connection.endpoint.price):
        await in_thread(list_price, connection.model_name, 1, 1)
        _loaded = True


def cost_of(connection: Connection, input_tokens: int, output_tokens: int) -> float | None:
    if connection.embedded:
        return 0.0
    if price := connection.endpoint.price:
        return (input_tokens * price[0] + output_tokens * price[1]) / 1e6
    return list_price(connection.model_name, input_tokens, output_tokens)


def list_price(model: str, input_tokens: int, output_tokens: int) -> float | None:
    from genai_prices import Usage, calc_price

    try:
        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        return float(calc_price(usage, model).total_price)
    except LookupError:
        return None
