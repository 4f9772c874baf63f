"""Runs semantic-router for benchmarks/routing.py, in a Python that has that package.

It reads the examples, the requests and their vectors from a folder, so that both routers use
the very same encoder, and prints the route and the confidence for each request.
"""

import json
import sys
from pathlib import Path

import numpy as np
from semantic_router import IndexedRouter, Route
from semantic_router.encoders import DenseEncoder

folder = Path(sys.argv[1])
job = json.loads((folder / "job.json").read_text())
vectors = dict(zip(job["texts"], np.load(folder / "vectors.npy").tolist(), strict=True))


class Given(DenseEncoder):
    def __call__(self, docs: list[str]) -> list[list[float]]:
        return [vectors[doc] for doc in docs]

    async def acall(self, docs: list[str]) -> list[list[float]]:
        return self(docs)


routes = [Route(name=name, utterances=texts) for name, texts in job["examples"].items() if texts]
router = IndexedRouter(encoder=Given(name="given"), routes=routes)
print(json.dumps([(pick.name, pick.confidence) for pick in map(router, job["requests"])]))
