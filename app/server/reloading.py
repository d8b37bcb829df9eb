"""Follow changes to the configuration and the profile. Each worker watches for itself."""

import asyncio
from pathlib import Path

from app.errors import log
from app.gateway.gateway import Gateway
from config.errors import InputError
from config.loading import load_settings
from models.profile_file import load_profile

WATCH_SECONDS = 1


class Reloader:
    def __init__(self, gateway: Gateway, config: Path) -> None:
        self._gateway = gateway
        self._config = config
        self._profile = gateway.serving.settings.profile
        self._loaded = self._seen = self._stamps()

    async def reload_if_changed(self) -> None:
        # A file that changed since the last look may still be being written, and half a list of models is valid too.
        previous, self._seen = self._seen, self._stamps()
        if self._seen != previous or self._seen == self._loaded:
            return
        self._loaded = self._seen
        try:
            settings = load_settings(self._config)
            if settings.profile != self._profile:
                self._profile = settings.profile
                self._loaded = self._seen = (self._seen[0], self._stamps()[1])
            await self._gateway.reconfigure(settings, await asyncio.to_thread(load_profile, settings.profile))
        except InputError as error:
            log.error("not reloaded, and still serving the old configuration: %s", error)
        except Exception:
            self._loaded = (None, None)  # the database may be back by the next look
            raise
        else:
            log.info("reloaded %s", self._config)

    def _stamps(self) -> tuple[object, object]:
        return _stamp(self._config), _stamp(self._profile)


def _stamp(path: Path | None) -> object:
    if path is None or not path.exists():
        return None
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
