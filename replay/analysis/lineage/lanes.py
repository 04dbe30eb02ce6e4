"""Names the lanes of a session. A lane is one agent's line of calls."""

from replay.analysis.pair import Match
from replay.analysis.stages import ParsedCall

LaneCounts = dict[str, int]
"""How many lanes each agent has had in a session."""


def lane_of(parsed: ParsedCall, match: Match | None, lanes: LaneCounts) -> str:
    """A call stays in its parent's lane unless it is another agent's, which shows by its name or else by its head."""
    agent = parsed.call.envelope.agent
    same_agent = match and match.pair.same_session and match.pair.parent.call.envelope.agent == agent
    if match and same_agent and (agent or match.continues or match.pair.same_head):
        return match.pair.parent.lane
    return new_lane(agent, lanes)


def new_lane(agent: str, lanes: LaneCounts) -> str:
    lanes[agent] = lanes.get(agent, 0) + 1
    return agent if agent and lanes[agent] == 1 else f"{agent or 'lane'}-{lanes[agent]}"
