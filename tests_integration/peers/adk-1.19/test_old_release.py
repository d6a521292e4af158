"""What differs on ADK 1.19, which agents deployed with it keep."""

import itertools

import pytest
from google.adk.sessions import InMemorySessionService, VertexAiSessionService


class ManagedStore(InMemorySessionService):
    """Takes ids as this release's store on Agent Engine does, and numbers sessions as the platform does."""

    numbers = itertools.count(10**18)

    async def create_session(self, *, session_id=None, **arguments):
        if session_id:
            real = VertexAiSessionService("example-project", "us-central1", "4411")
            await real.create_session(session_id=session_id, **arguments)  # It raises before any request.
        return await super().create_session(session_id=str(next(self.numbers)), **arguments)


def test_sessions_work_although_the_store_refuses_our_ids(deploy, ask):
    sessions = deploy(store=ManagedStore())
    assert ask("One-off").text == "One-off"
    assert not sessions()
    kept = ask("Kept", vendor_options={"keep_session": True}).session_id
    ask("Named", session_id="claim-4411")
    assert ask("Two", session_id=kept).text == "Kept | Kept | Two"
    assert ask("Two", session_id="claim-4411").text == "Named | Named | Two"
    assert len(sessions()) == 2


def test_earlier_messages_are_refused(deploy, ask):
    deploy()
    with pytest.raises(ValueError, match="newer ADK"):
        ask(messages=[{"role": "user", "content": "One"}, {"role": "user", "content": "Two"}])
