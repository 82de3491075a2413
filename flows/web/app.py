"""The application: the page's files, and the routes of the other modules."""

from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

import zsl
from features.errors import TransientError, ZslError
from flows.web import auditing, browsing, classifying, deciding, publishing, reviewing, sightings, starting
from flows.web.guard import Guard
from flows.web.jobs import reason_of
from flows.web.options import WebOptions
from flows.web.published import Published
from zsl.labelling.desk import Conflict, Unknown

PAGE = Path(__file__).with_name("page")
STATUSES = {Unknown: 404, Conflict: 409, TransientError: 503, OSError: 500}


def make_app(options: WebOptions) -> FastAPI:
    # FastAPI's own pages of documentation load their scripts from the internet.
    app = FastAPI(title="zsl", version=zsl.__version__, docs_url=None, redoc_url=None)
    app.state.published = published = Published(options)
    published.warm_up()
    app.add_middleware(Guard, options=options)
    for routes in (auditing, classifying, reviewing, deciding, publishing, browsing, sightings, starting):
        app.include_router(routes.router)
    app.mount("/page", StaticFiles(directory=PAGE))

    @app.get("/", include_in_schema=False)
    def page() -> FileResponse:
        return FileResponse(PAGE / "index.html")

    @app.exception_handler(OSError)
    @app.exception_handler(ZslError)
    def explain(request: Request, error: Exception) -> JSONResponse:
        status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 400)
        return JSONResponse({"detail": reason_of(error)}, status)

    return app
