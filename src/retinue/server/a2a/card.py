"""The agent card."""

from importlib.metadata import version

from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import PROTOCOL_VERSION_0_3, PROTOCOL_VERSION_1_0, TransportProtocol

from retinue.core.text import clip
from retinue.server.a2a.caller import A2ACaller
from retinue.server.service import Service

_MODES = ["text/plain", "application/json", "application/octet-stream"]
_ANY_TEAM = "A team of specialist agents"


async def agent_card(service: Service, caller: A2ACaller) -> a2a.AgentCard:
    """A caller who lacks a token learns how to call, and nothing of the team."""
    has_tokens = None not in service.owners
    card = a2a.AgentCard(
        version=version("retinue"),
        supported_interfaces=[
            a2a.AgentInterface(
                url=f"{caller.base_url}/a2a",
                protocol_binding=TransportProtocol.JSONRPC,
                protocol_version=spoken,
            )
            for spoken in (PROTOCOL_VERSION_1_0, PROTOCOL_VERSION_0_3)
        ],
        capabilities=a2a.AgentCapabilities(
            streaming=True, push_notifications=False, extended_agent_card=has_tokens
        ),
        default_input_modes=_MODES,
        default_output_modes=_MODES,
    )
    if has_tokens:
        card.security_schemes["bearer"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["bearer"].SetInParent()
    if has_tokens and caller.owner is None:
        card.name, card.description = "Retinue", f"{_ANY_TEAM}. Send a token to see their skills."
        card.skills.add(id="team", name="team", description=_ANY_TEAM, tags=["team"])
        return card
    agents = await service.runner.agents()
    card.name = service.runner.roster.settings.name
    card.description = clip(f"{_ANY_TEAM}: {', '.join(agent.name for agent in agents)}", 1_000)
    for agent in agents:
        tags = agent.keywords or [agent.name]
        card.skills.add(id=agent.name, name=agent.name, description=agent.description, tags=tags)
    return card
