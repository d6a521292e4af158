"""Our clients in Apache's group and Apache's in ours, against its real release."""

import pickle

import pytest

from airflow_consult import contract as ours
from airflow_consult.devkit.scripted import ScriptedClient

apache = pytest.importorskip("airflow.providers.common.ai.managed_agents")
apache_errors = pytest.importorskip("airflow.providers.common.ai.exceptions")


def apache_agent(outcome):
    class Hook(apache.BaseManagedAgentHook):
        def resolve_agent(self, agent):
            return apache.ManagedAgentRef("theirs", agent)

        def get_agent_capabilities(self, agent):
            return apache.ManagedAgentCapabilities()

        def invoke_agent(self, agent, request):
            if isinstance(outcome, Exception):
                raise outcome
            return apache.ManagedAgentResponse(outcome, raw=request.as_messages())

    return Hook().agent("claims")


def test_apaches_agents_in_our_group():
    broken = apache_agent(apache_errors.ManagedAgentInvocationError("no key"))
    group = ours.FailoverManagedAgentClient([broken, apache_agent("Covered")])
    response = group.invoke(ours.ManagedAgentRequest(prompt="Hi"))
    assert (response.text, response.answered_by) == ("Covered", ours.ManagedAgentRef("theirs", "claims"))
    assert response.failures[0].bucket == "terminal"


def test_our_agents_and_groups_in_apaches_group():
    inner = ours.FailoverManagedAgentClient([ScriptedClient(OSError()), ScriptedClient("Covered")])
    group = apache.FailoverManagedAgentClient([ScriptedClient(OSError()), inner])
    assert group.invoke(apache.ManagedAgentRequest(prompt="Hi")).text == "Covered"


@pytest.mark.parametrize("library", [ours, apache], ids=["our group", "Apache's group"])
@pytest.mark.parametrize("rejection", [ours.ManagedAgentRejected, apache_errors.ManagedAgentRejected])
def test_neither_rejection_fails_over_in_either_group(library, rejection):
    standby = ScriptedClient("Covered")
    group = library.FailoverManagedAgentClient([ScriptedClient(rejection("unsafe")), standby])
    with pytest.raises(rejection, match="unsafe"):
        group.invoke(library.ManagedAgentRequest(prompt="Hi"))
    assert not standby.requests


def test_our_rejection_keeps_its_name_and_pickles():
    twin = pickle.loads(pickle.dumps(ours.ManagedAgentRejected("unsafe")))
    assert isinstance(twin, ours.ManagedAgentRejected)
    assert repr(twin) == "ManagedAgentRejected('unsafe')"
