"""The FastAPI application: the routes, behind the guard."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from retinue.server.guard import STATIC_FOLDER, Guard
from retinue.server.origins import allow_origins
from retinue.server.refusals import Refusal, explain_errors
from retinue.server.routes import (
    a2a,
    about,
    ag_ui,
    console,
    files,
    mcp,
    openai,
    runs,
    schedules,
    users,
    views,
)
from retinue.server.service import Service
from retinue.server.settings import Tokens


def build_app(service: Service, tokens: Tokens) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await service.start()
        try:
            yield
        finally:
            await service.stop()

    app = FastAPIOffline(
        title="Retinue",
        summary="Give requests to a team of agents, and follow their runs.",
        version=version("retinue"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        static_url=f"{STATIC_FOLDER}docs",
        swagger_ui_parameters={"validatorUrl": None},  # or it would send the schema elsewhere
        responses={"4XX": {"model": Refusal, "description": "Refused"}},
    )
    app.state.service = service
    # The guard checks tokens. This only tells the API's docs of them.
    described = [Depends(HTTPBearer(auto_error=False))] if tokens else []
    for router in (
        runs.router,
        views.router,
        files.router,
        schedules.router,
        users.router,
        about.router,
        a2a.router,
        openai.router,
        mcp.router,
        ag_ui.router,
    ):
        app.include_router(router, dependencies=described)
    app.include_router(about.open_router)
    app.include_router(console.router)
    explain_errors(app)
    app.add_middleware(Guard, service, tokens)
    allow_origins(app, service.settings.cors)
    return app
