"""Reach a catalogue and its files: retries, signatures, and keeping those out of every message."""

import logging
import os
import re
import threading
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, urljoin

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from terraflow.errors import UserError

BACKOFF = 0.25
RENEW_BEFORE = timedelta(minutes=5)
_SECRET = re.compile(r"(?<=\S)\?\S*=[^\s'\"]*|(?<=://)[^/@\s]+@")


class Access:
    def __init__(self, url: str, token_path: str | None, s3_endpoint: str | None, timeout: float, retries: int) -> None:
        self.url, self.timeout, self.retries = url, timeout, retries
        self.retry = Retry(
            retries, backoff_factor=BACKOFF, status_forcelist=(429, 500, 502, 503, 504), allowed_methods=None
        )
        self._token_url = token_path and urljoin(url.rstrip("/") + "/", token_path)
        self._tokens: dict[str, tuple[str, datetime]] = {}
        self._lock = threading.Lock()
        self.gdal_options = {
            "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
            "GDAL_HTTP_CONNECTTIMEOUT": max(1, round(timeout)),
            "GDAL_HTTP_LOW_SPEED_TIME": max(1, round(timeout)),
            "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
            # GDAL would remember a failure, and answer the next try with it.
            "CPL_VSIL_CURL_NON_CACHED": "/vsicurl/:/vsis3/",
            **_s3_options(s3_endpoint),
        }
        _redact_logs()

    def __getstate__(self) -> dict[str, object]:
        """Another process gets its own tokens."""
        return vars(self) | {"_tokens": {}, "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())
        _redact_logs()

    def signed(self, href: str, collection: str, renew: bool = False) -> str:
        if not self._token_url or "?" in href:
            return href
        with self._lock:
            if (
                renew
                or collection not in self._tokens
                or self._tokens[collection][1] < datetime.now(UTC) + RENEW_BEFORE
            ):
                self._tokens[collection] = self._new_token(self._token_url + quote(collection))
            return f"{href}?{self._tokens[collection][0]}"

    def _new_token(self, url: str) -> tuple[str, datetime]:
        try:
            with requests.Session() as session:
                session.mount(url, HTTPAdapter(max_retries=self.retry))
                (response := session.get(url, timeout=self.timeout)).raise_for_status()
            return response.json()["token"], datetime.fromisoformat(response.json()["msft:expiry"])
        except (requests.RequestException, KeyError, ValueError) as error:
            raise UserError(
                f"{redacted(url)} gave no token ({redacted(str(error))}). Check the network, and run again."
            ) from None


def redacted(text: str) -> str:
    """Without the queries and passwords of its addresses."""
    return _SECRET.sub("", text)


def _redact_logs() -> None:
    """These libraries log the addresses that they read."""
    for name in list(logging.root.manager.loggerDict):
        if name.startswith(("rasterio", "odc", "urllib3", "pystac")):
            logging.getLogger(name).addFilter(_redact)


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = redacted(record.getMessage()), None
    return True


def _s3_options(endpoint: str | None) -> dict[str, str]:
    has_keys = "AWS_ACCESS_KEY_ID" in os.environ and "AWS_SECRET_ACCESS_KEY" in os.environ
    if endpoint is None:
        return {} if has_keys else {"AWS_NO_SIGN_REQUEST": "YES"}
    if not has_keys:
        raise UserError(
            f"This catalogue's files need your S3 keys for {endpoint}. "
            "Put them in the environment as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    return {"AWS_S3_ENDPOINT": os.environ.get("AWS_S3_ENDPOINT", endpoint), "AWS_VIRTUAL_HOSTING": "FALSE"}
