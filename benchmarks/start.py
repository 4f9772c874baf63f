"""Where the time goes before a process makes its first model call.

python benchmarks/start.py [--python PYTHON]

It imports the layers one after another in a new process, with the garbage collector off, and gives
the least time of each over the repeats. Use an environment with only the base install, since
LangChain imports more where it finds the extras.
"""

import argparse
import json
import subprocess
import sys

LAYERS = {
    "asyncio and Pydantic": "import asyncio; from pydantic import BaseModel, TypeAdapter",
    "The OpenAI SDK with aiohttp": "import aiohttp, httpcore2, openai.resources.chat",
    "LangGraph's callbacks, with requests": "import langgraph.checkpoint.base",
    "LangSmith, which LangGraph imports": "import langsmith.run_trees",
    "The rest of LangGraph": "import langgraph.graph",
    "langchain-openai": "import langchain_openai",
    "Retinue": "from retinue import Agent, Team",
}
PROGRAM = """
import gc, json, sys, time
gc.disable()
seconds = []
for statement in sys.argv[1:]:
    began = time.perf_counter()
    exec(statement)
    seconds.append(time.perf_counter() - began)
print(json.dumps(seconds))
"""
PROOF = "import sys, langgraph.graph; assert 'langsmith.run_trees' in sys.modules"

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    subprocess.run([options.python, "-c", PROOF], check=True)
    command = [options.python, "-c", PROGRAM, *LAYERS.values()]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(options.repeats)]
    least = [min(times) for times in zip(*runs, strict=True)]
    for name, seconds in zip([*LAYERS, "All"], [*least, sum(least)], strict=True):
        print(f"| {name} | {seconds:.2f} |")
