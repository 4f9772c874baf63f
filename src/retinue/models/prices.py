"""What a call costs, in US dollars."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from retinue.core.agent import Endpoint
from retinue.core.events import ModelReplied
from retinue.core.threads import in_thread
from retinue.models.openai_models import base_url
from retinue.models.providers import family_of

# Where LangChain's classes keep an address that is not their provider's own.
_ADDRESS_FIELDS = (
    "azure_endpoint api_base openai_api_base anthropic_api_url groq_api_base base_url endpoint_url"
).split()
_SELLERS = {"azure_openai": "azure", "azure_ai": "azure"}
"""genai-prices understands LangChain's other names for providers."""

_loaded = False


@dataclass(frozen=True)
class Pricing:
    """An endpoint's own price, or else the list price of whoever sells the model at its address.

    At an address that is no known seller's, a list price is only an estimate. A `cost` limit
    goes by that, and nothing else does.
    """

    model: str
    provider: str
    address: str | None = None
    own: tuple[float, ...] | None = None

    @classmethod
    def of(cls, endpoint: Endpoint, provider: str, model: str, built: Any) -> "Pricing":
        """`built` is the user's model object, if there is one."""
        fields = {**getattr(built, "__dict__", {}), **endpoint.settings}
        addresses = [endpoint.base_url, *map(fields.get, _ADDRESS_FIELDS)]
        if "openai" in (provider, family_of(built)):
            addresses.append(base_url(endpoint))
        address = next((each for each in addresses if each and isinstance(each, str)), None)
        own = (0.0, 0.0) if provider == "local" else endpoint.price
        return cls(model, provider or family_of(built), address, own)

    async def load(self, *, estimate: bool) -> None:
        """Call before `cost`. Reading the price list takes half a second, so it is off the loop."""
        global _loaded
        if not (_loaded or self.own) and (estimate or self._may_be_listed):
            await in_thread(_list_price, "", ModelReplied())
            _loaded = True

    def cost(self, used: ModelReplied, *, estimate: bool) -> float | None:
        if self.own:
            reading, writing, *cached = self.own
            saved = (used.cached_tokens or 0) * (reading - cached[0]) if cached else 0
            return (used.input_tokens * reading - saved + used.output_tokens * writing) / 1e6
        seller, billed = _SELLERS.get(self.provider, self.provider), None
        if self._may_be_listed:
            where = {"provider_api_url": self.address} if self.address else {"provider_id": seller}
            billed = _list_price(self.model, used, **where)
        if billed is None and estimate and (self.address is not None or not seller):
            # Any maker's model may stand behind OpenAI's protocol.
            named = {} if seller in ("", "openai") else {"provider_id": seller}
            return _list_price(self.model, used, **named)
        return billed

    @property
    def _may_be_listed(self) -> bool:
        return bool(self.provider) and (self.address is None or self.address.startswith("https:"))


current_pricing: ContextVar[Pricing | None] = ContextVar("retinue_pricing", default=None)
"""Set during a model call, for the run of a team that this one is nested in."""


def _list_price(model: str, used: ModelReplied, **seller: Any) -> float | None:
    from genai_prices import Usage, calc_price

    writes = used.cache_writes or {}
    usage = Usage(
        input_tokens=used.input_tokens,
        output_tokens=used.output_tokens,
        cache_read_tokens=used.cached_tokens,
        cache_write_tokens=sum(writes.values()) or None,
        cache_write_1h_tokens=writes.get("1h"),
    )
    tier = {"service_tier": used.service_tier} if used.service_tier else None
    try:
        total = float(calc_price(usage, model, price_context=tier, **seller).total_price)
    except (LookupError, ValueError):
        return None
    # The list has entries with no price for tokens, which is not to say that they are free.
    return total if total or model.endswith(":free") else None
