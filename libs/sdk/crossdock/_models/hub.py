"""A model on the Hugging Face Hub, at one commit. `huggingface_hub` reads the token and the address itself."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from crossdock._files import folders
from crossdock._files.parallel import in_order
from crossdock.errors import CrossdockError, Forbidden, Invalid, NotFound, Unavailable

SCHEME = "hf://"

_ADDRESS = re.compile(r"(?P<repository>(?:\w[\w.-]*/)?\w[\w.-]*)/?(?:@(?P<revision>\S{1,256}))?", re.ASCII)
_FILES_AT_ONCE = 4
_TIMEOUT = 60
_LOG_IN = "set HF_TOKEN to a token that may read it."


class HubModel:
    def __init__(self, url: str) -> None:
        if (address := _ADDRESS.fullmatch(url[len(SCHEME) :])) is None:
            raise Invalid(f'"{url[:200]}" is not hf://ORG/NAME or hf://ORG/NAME@REVISION')
        try:
            from huggingface_hub import HfApi
        except ImportError:
            raise CrossdockError(
                "importing from the Hub needs the package huggingface_hub",
                "Run: pip install 'crossdock[hub]'",
            ) from None
        self.name, self._revision = address["repository"], address["revision"]
        with self._asking():
            info = HfApi().model_info(
                self.name, revision=self._revision, files_metadata=True, timeout=_TIMEOUT
            )
        if not re.fullmatch("[0-9a-f]{40,64}", info.sha or ""):
            raise Unavailable(f"the Hub names no commit for {self.name}")
        self.name = info.id  # It may have moved, or been asked for in another letter case.
        self.digests = {each.rfilename: each.lfs.sha256 if each.lfs else None for each in info.siblings or ()}
        """By path. The Hub knows them only for large files."""
        self.source = {
            "uri": f"{SCHEME}{self.name}",
            "commit": info.sha,
            "revision": self._revision,
            "license": _license(info.card_data),
        }

    def download(self, paths: Sequence[str]) -> list[Path]:
        """Into the Hub's own cache, so that a file which is there is not fetched again."""
        from huggingface_hub import hf_hub_download

        def fetch(path: str) -> Path:
            return Path(hf_hub_download(self.name, path, revision=self.source["commit"]))

        safe = [folders.checked(path) for path in paths]
        with self._asking():
            return list(in_order(fetch, safe, _FILES_AT_ONCE))

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """The library's own words are not passed on: they can hold signed URLs and headers."""
        from huggingface_hub import errors

        try:
            yield
        except errors.HFValidationError:
            raise Invalid(f'"{self.name}" cannot be the name of a model on the Hub') from None
        except errors.GatedRepoError:
            raise Forbidden(f"{self.name} is gated", f"Accept its terms on the Hub, and {_LOG_IN}") from None
        except errors.RevisionNotFoundError:
            raise NotFound(f'{self.name} has no branch, tag or commit "{self._revision}"') from None
        except errors.RepositoryNotFoundError:
            raise NotFound(f"the Hub has no model {self.name}", f"If it is private, {_LOG_IN}") from None
        except errors.OfflineModeIsEnabled:
            raise Unavailable("the Hub is not asked while HF_HUB_OFFLINE is set", "Unset it.") from None
        except Exception as error:  # Its HTTP client, and so its errors, differ from version to version.
            raise self._failure(error) from None

    def _failure(self, error: Exception) -> CrossdockError:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403):
            return Forbidden(
                f"the Hub refuses to give {self.name} ({status})", f"Check the name, and {_LOG_IN}"
            )
        if isinstance(error, OSError) and error.strerror:
            return CrossdockError(
                f"{self.name} cannot be downloaded: {error.strerror}",
                "HF_HOME sets the folder that it goes to.",
            )
        return Unavailable(
            f"{self.name} cannot be fetched from the Hub ({status or type(error).__name__})",
            "Check the connection, and HF_ENDPOINT if it is set. Files that have arrived are kept for the next try.",
        )


def _license(card: object) -> str | None:
    stated = getattr(card, "license", None)
    if stated == "other":
        stated = getattr(card, "license_name", None) or stated
    names = stated if isinstance(stated, list) else [stated]
    return ", ".join(name for name in names if isinstance(name, str))[:256] or None
