"""Running under a LangGraph host: Studio, your own graph, or `team.graph` invoked directly."""
