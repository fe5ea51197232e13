"""Leads the links that the client prints to the web UI's pages."""

import re

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from crossdock_proto.routes import CLEARML

router = APIRouter(include_in_schema=False)

_ID = "([0-9a-f]{32})"
_PAGES = {
    rf"projects/[^/]+/(?:tasks|experiments)/{_ID}/output/log": "/tasks/{}/console",
    rf"datasets/simple/[^/]+/experiments/{_ID}": "/tasks/{}/outputs",
    rf"(?:projects|pipelines)/[^/]+/(?:tasks|experiments)/{_ID}(?:/.*)?": "/tasks/{}",
    rf"projects/[^/]+/models/{_ID}(?:/.*)?": "/models/{}",
}


@router.get(f"{CLEARML}/web/{{path:path}}")
async def follow_link(path: str) -> Response:
    """It needs no token, since it tells nothing but what the link holds."""
    for link, page in _PAGES.items():
        if found := re.fullmatch(link, path):
            return RedirectResponse(page.format(found[1]))
    return RedirectResponse("/tasks")
