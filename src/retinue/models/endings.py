"""Why a reply ended, in each provider's words."""

import re
from typing import Literal

from langchain_core.messages import AIMessage

Ending = Literal["whole", "cut_off", "refusal", "broken"]


def ending_of(message: AIMessage) -> Ending:
    about = message.response_metadata
    keys = ("finish_reason", "stop_reason", "status", "normalized_finish_reason")
    said = " ".join(str(about.get(key)) for key in keys).lower()
    if re.search("error|insufficient_system_resource", said):
        return "broken"
    if re.search("refusal|content_filter", said):
        return "refusal"
    return "cut_off" if re.search("length|max_tokens|incomplete", said) else "whole"
