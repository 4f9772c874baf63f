"""Images that a model is shown. The journal holds a reference, and the store the content."""

from pydantic import BaseModel

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
MAX_IMAGE_BYTES = 3_750_000
"""In base 64 that is 5 MB, which is Anthropic's and Bedrock's limit."""
MAX_IMAGES = 5
"""In one result, and in one prompt."""


class Image(BaseModel, frozen=True):
    digest: str
    media_type: str
