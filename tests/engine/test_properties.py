"""Seeded random trees, plans, failures, questions and limits."""

import random

import pytest
from random_teams import ENDED, NAMES, random_team


@pytest.mark.parametrize("seed", range(60))
def test_invariants_hold(seed):
    team, grants, limits, slots, crowd = random_team(seed)
    dice = random.Random(seed)
    run = team.run("Go")
    for raised in (False, True):
        if raised and run.status == "stopped":
            limits = {name: 2 * value for name, value in limits.items()}
            run = team.resume(run.id, limits=limits)
        while run.status == "needs_input":
            run = team.resume(run.id, {dice.choice(run.questions).id: "So"})
        assert {task.status for task in run.tasks} <= ENDED
        assert run.usage.model_calls <= limits["model_calls"]
        assert run.usage.input_tokens + run.usage.output_tokens <= limits["tokens"]
        assert len(run.tasks) - 1 <= limits["subtasks"]
    assert crowd.most <= slots
    check_journal(team.events(run.id), grants, limits["depth"])


def check_journal(events, grants, deepest):
    tools = {name: set(grant[0]) for name, grant in grants.items()} | {"supervisor": set()}
    delegates = {name: set(grant[1]) for name, grant in grants.items()} | {"supervisor": set(NAMES)}
    passes = {name: set(grant[2]) for name, grant in grants.items()} | {"supervisor": set(NAMES)}
    holder, needs, depth, fence, done = {}, {}, {None: -1}, {}, set()
    for event in events:
        if event.type == "task_created":
            holder[event.task], needs[event.task] = event.agent, event.needs
            depth[event.task] = depth[event.parent] + 1
            assert depth[event.task] <= deepest
            if boss := holder.get(event.parent):
                assert event.agent in delegates[boss]
                fence[event.task] = delegates[boss] | passes[boss]
        elif event.type == "agent_added":
            assert set(event.tools) <= tools[event.agent]
            tools[event.name], passes[event.name] = set(event.tools), passes[event.agent]
            delegates[event.name] = delegates[event.agent] & set(NAMES)
            delegates[event.agent].add(event.name)
        elif event.type == "handed_off":
            assert event.to in passes[event.agent] | {"supervisor"}
            assert event.to in fence.get(event.task, {event.to})
            holder[event.task] = event.to
        elif event.type == "tool_started":
            assert event.tool in tools[event.agent]
        elif event.type == "model_called":
            assert set(needs[event.task]) <= done and event.task not in done
        elif event.type == "task_changed" and event.status == "done":
            done.add(event.task)
