"""Files of models on the Hugging Face hub."""

from retinue.core.progress_log import progress_log

_REVISIONS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM3-3B": "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    "Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
}
"""Retinue's own models are pinned, so that every machine routes and answers alike."""


def cached_file(repository: str, name: str) -> str | None:
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(repository, name, revision=_REVISIONS.get(repository))
    return path if isinstance(path, str) else None


def download_file(repository: str, name: str) -> str:
    from huggingface_hub import hf_hub_download

    progress_log.info("Downloading %s from %s", name, repository)  # only a terminal gets a bar
    return hf_hub_download(repository, name, revision=_REVISIONS.get(repository))
