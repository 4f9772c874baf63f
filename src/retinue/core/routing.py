"""A team's settings for routing by examples."""

from pathlib import Path
from typing import Annotated

from langchain_core.embeddings import Embeddings
from pydantic import BaseModel, ConfigDict, Field, field_validator


class Routing(BaseModel):
    """How requests are compared with agents' examples, and how sure a pick must be."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)

    embeddings: str | Path | Embeddings = "Xenova/all-MiniLM-L6-v2"
    """`multilingual`, an encoder's Hugging Face repository or folder, or LangChain `Embeddings`."""
    margin: Annotated[float, Field(gt=0, le=1, strict=True)] = 0.34
    """How far the best agent must lead. Higher routes fewer requests, more precisely."""
    learn: bool = False
    """Keep routed requests as candidate examples."""

    @field_validator("embeddings", mode="before")
    @classmethod
    def _names_an_encoder(cls, value: object) -> object:
        if isinstance(value, Path | Embeddings) or (isinstance(value, str) and value.strip()):
            return value
        raise ValueError(
            "give multilingual, a Hugging Face repository, a folder or a LangChain Embeddings"
        )
