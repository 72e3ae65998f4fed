"""The console's files, which hold no data and so are served without a token."""

import mimetypes
from pathlib import Path

_STATIC = Path(__file__).with_name("static")


def page(path: str, live_url: str) -> tuple[str, bytes, dict[str, str]] | None:
    """The content type, content and headers of what is at `path`, if anything is."""
    files = {f"/console/{each.relative_to(_STATIC)}": each for each in _STATIC.rglob("*.*")}
    if not (file := files.get("/console/index.html" if path == "/" else path)):
        return None
    headers = {
        # On AWS the WebSockets have a host of their own.
        "Content-Security-Policy": (
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
            f"connect-src 'self' {live_url}; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'; require-trusted-types-for 'script'"
        ),
        "X-Content-Type-Options": "nosniff",
        "Referrer-Policy": "no-referrer",
        "Cache-Control": "no-cache",
    }
    return mimetypes.guess_type(file)[0] or "application/octet-stream", file.read_bytes(), headers
