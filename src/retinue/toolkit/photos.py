"""Scaling down an image that is too large for a model, as a phone's photo often is."""

import io
import logging
from importlib.util import find_spec
from pathlib import Path

from retinue.core.errors import missing_extra, without_install_command
from retinue.core.media import MAX_IMAGE_BYTES

logger = logging.getLogger("retinue")

JPEG = "image/jpeg"
_LONGEST_SIDE = 2_048  # providers scale a larger image down themselves
_MOST_PIXELS = 50_000_000  # each takes four bytes while the image is scaled


def scaled_down(image: Path) -> bytes | None:
    """Return the image as a JPEG that a model takes, or None if that cannot be made. Blocks."""
    if not find_spec("PIL"):
        return None
    from PIL import Image, ImageOps

    try:
        with Image.open(image, formats=["JPEG", "PNG", "GIF", "WEBP"]) as original:
            original.draft("RGB", (_LONGEST_SIDE, _LONGEST_SIDE))  # reads a JPEG at a smaller size
            if original.width * original.height > _MOST_PIXELS:
                return None
            upright = ImageOps.exif_transpose(original).convert("RGBA")
        upright.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        on_white = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright)
        on_white.convert("RGB").save(scaled := io.BytesIO(), "JPEG", quality=85)
    except Exception:  # a damaged image raises from several unrelated families
        return None
    return scaled.getvalue() if scaled.tell() <= MAX_IMAGE_BYTES else None


def report_too_large(path: str) -> dict[str, str]:
    """Log why `scaled_down` gave None for an image, and return that as an entry of `unread`."""
    why = f"it is over {MAX_IMAGE_BYTES / 1e6:g} MB"
    if find_spec("PIL"):
        why += ", and cannot be scaled down"
    else:
        why += f". {without_install_command(missing_extra('Scaling it down', 'documents'))}"
    logger.warning("No model is shown %s, since %s", path, why)
    return {path: why}
