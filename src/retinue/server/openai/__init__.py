"""A team as a model that speaks OpenAI's Chat Completions."""
