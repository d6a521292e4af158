from airflow_consult.a2a import A2AAgentHook
from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.contract._compat.masker import masked
from airflow_consult.devkit.emulators.a2a import A2AEmulator


def test_a_bare_token_in_an_answer_is_masked(monkeypatch):
    """Airflow's masker knows at most the whole header, scheme included."""
    with A2AEmulator() as emulator:
        for name, value in emulator.environment("a2a").items():
            monkeypatch.setenv(name, value)
        emulator.script(lambda sent: emulator.answer(f"Yours is {sent.headers['authorization'].split()[1]}."))
        response = A2AAgentHook("a2a").agent("/").invoke(ManagedAgentRequest(prompt="My token?"))
    assert masked(response.text) == "Yours is ***."
