"""The headers under which a browser shows or saves what a task wrote, and never runs it. Pure."""

_TEXT = "text/plain; charset=utf-8"
_BYTES = "application/octet-stream"
_INERT = {
    **dict.fromkeys(("txt", "log", "md", "csv", "tsv", "jsonl", "yaml", "yml"), _TEXT),
    "json": "application/json",
    **{extension: f"image/{extension}" for extension in ("png", "jpeg", "gif", "webp", "avif", "bmp")},
    "jpg": "image/jpeg",
    **{extension: f"audio/{extension}" for extension in ("wav", "ogg", "flac")},
    "mp3": "audio/mpeg",
    "m4a": "audio/mp4",
    **{extension: f"video/{extension}" for extension in ("mp4", "webm")},
}
"""HTML, SVG and PDF can hold scripts, and so are not here."""


def content_type(extension: str) -> str:
    return _INERT.get(extension, _BYTES)


def headers(record_id: str, extension: str) -> dict[str, str]:
    disposition = "inline" if extension in _INERT else "attachment"
    return {
        "Content-Type": content_type(extension),
        "Content-Disposition": f'{disposition}; filename="{record_id}.{extension}"',
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "X-Content-Type-Options": "nosniff",
    }
