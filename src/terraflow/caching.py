"""Where things that can be made again are kept."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    return Path(os.environ.get("TERRAFLOW_CACHE") or platformdirs.user_cache_path("terraflow"))
