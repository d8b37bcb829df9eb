"""Who may call the gateway."""

import hmac
import ipaddress
import os
import re
from collections.abc import Mapping
from functools import lru_cache

from app.errors import ApiError
from app.keys.policy import OPERATOR_KEY, Key
from app.server.exchange import Exchange
from app.storage.keys import hash_key
from config.errors import InputError

KEY_VARIABLE = "CARROT_API_KEY"


def gateway_key(host: str, has_stored_keys: bool) -> str | None:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key or has_stored_keys or is_loopback(host)):
        raise InputError(f"serving on {host} lets others spend your money: set {KEY_VARIABLE} to a long random key")
    return key or None


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def identify(exchange: Exchange, operator_key: str | None, keys: Mapping[str, Key]) -> Key:
    """Revoked keys count too: revoking the last one must not open the gateway to all."""
    if operator_key is None and not keys:
        _refuse_web_pages(exchange)
        return OPERATOR_KEY
    # Anthropic's clients may send their own header instead.
    in_own_header = f"Bearer {exchange.header(b'x-api-key') or ''}"
    scheme, _, text = (exchange.header(b"authorization") or in_own_header).partition(" ")
    if scheme.lower() == "bearer":
        offered = text.strip().encode("latin-1")
        if operator_key and hmac.compare_digest(offered, operator_key.encode()):
            return OPERATOR_KEY
        if (key := keys.get(hash_key(offered))) and not key.revoked:
            return key
    message = "send a key of this gateway as `Authorization: Bearer KEY`"
    raise ApiError(401, message, "invalid_api_key", headers={"www-authenticate": "Bearer"})


def _refuse_web_pages(exchange: Exchange) -> None:
    """Any page that the user opens can reach loopback: by a form, by a script, or by pointing its own name at it."""
    host, origin = exchange.header(b"host") or "", exchange.header(b"origin")
    if not is_loopback(re.sub(r":\d+$", "", host)):
        raise ApiError(403, f"without {KEY_VARIABLE}, the Host must be localhost or a loopback address", "host_refused")
    if origin is not None and origin != f"http://{host}":
        raise ApiError(403, f"without {KEY_VARIABLE}, other web pages may not call the gateway", "origin_refused")
    content_type = (exchange.header(b"content-type") or "").partition(";")[0].strip().lower()
    if exchange.method == "POST" and content_type != "application/json":
        raise ApiError(415, "send the body with `Content-Type: application/json`", "unsupported_media_type")
