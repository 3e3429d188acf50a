"""Refusing every request but those of a page that has the token, at an address that we expect."""

import re
import secrets
from urllib.parse import urlsplit

from flask import Flask, Response, abort, request

# Any port, since the near end of an SSH tunnel may have another.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


def guard(app: Flask, token: str, proxy: str) -> str:
    """Make an app refuse strangers, and its pages fetch nothing from elsewhere.

    The token is part of every path, since a cookie would go to other local ports too.

    Args:
        app: The app, before it serves.
        token: What each path starts with.
        proxy: The address of a proxy whose host is let in beside loopback, or "".

    Returns:
        The nonce without which no inline script runs.
    """
    nonce, public = secrets.token_urlsafe(), urlsplit(proxy.lower())

    @app.before_request
    def refuse_strangers() -> None:
        host = request.headers.get("Host", "").lower()
        origins = {f"http://{host}"} if _LOOPBACK.fullmatch(host) else set()
        if proxy and (origins or host == public.netloc):  # a proxy may pass either Host on
            origins.add(f"{public.scheme}://{public.netloc}")
        if not origins:
            abort(403, "The app answers only to 127.0.0.1, localhost, and the address in --proxy.")
        if "Origin" in request.headers and request.headers["Origin"] not in origins:
            abort(403, "The app answers only its own pages. Behind a proxy, give --proxy.")
        if not secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            abort(
                403,
                "Open the whole address that the command printed. It is new at each start. "
                "Any labels that wait in this browser are saved then.",
            )

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers["Content-Security-Policy"] = (
            f"default-src 'self'; script-src 'self' 'nonce-{nonce}'; img-src 'self' data:; "
            "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
        )
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers["Referrer-Policy"] = "same-origin"
        response.headers["X-Ulda"] = "yes"  # a proxy answers for an app that has stopped
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    return nonce
