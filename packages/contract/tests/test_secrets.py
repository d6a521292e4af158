"""Strong secrets are masked everywhere; weak ones only as whole tokens, and never in what is stored."""

import importlib
import json

import pytest

from airflow_consult.contract._compat import masker
from airflow_consult.contract._compat.masker import mask_strong_secrets, masked
from airflow_consult.contract.adapter import register_secret

WEAK = ["123456", "90210902109021", "3.14159265", "postgres", "Warehouse", "WAREHOUSE", "contraseña", "a1-b2"]
STRONG = ["xoxb-51-Tq7", "hunter2hunter2", "qWeRtYuIoPaS", 'p"ss/w0rd!', "kqzvnxwtrplmbhgfdsjycaeiou"]


@pytest.fixture
def airflows():
    """Airflow's masker."""
    release = pytest.importorskip("airflow").__version__
    homes = {"2.": "airflow.utils.log", "3.0": "airflow.sdk.execution_time", "": "airflow.sdk._shared"}
    home = next(name for start, name in homes.items() if release.startswith(start))
    return importlib.import_module(f"{home}.secrets_masker")._secrets_masker()


@pytest.fixture(params=["ours", "airflow", "moved masker"])
def register(request, airflows, monkeypatch):
    """Make a secret known to our packages or to Airflow, for this test alone."""
    monkeypatch.setattr(masker, "_registered", set())
    monkeypatch.setattr(airflows, "patterns", set())
    monkeypatch.setattr(airflows, "replacer", None)
    if request.param == "moved masker":
        monkeypatch.setattr(masker, "_MASKER_MODULES", ())
    return register_secret if request.param == "ours" else airflows.add_mask


@pytest.mark.parametrize("weak", WEAK)
@pytest.mark.parametrize("strong", STRONG)
def test_only_a_strong_secret_is_masked_in_what_is_stored(register, weak, strong):
    register(weak)
    register(strong)
    assert mask_strong_secrets(f"Pay {weak} with x{strong}y, {weak}.") == f"Pay {weak} with x***y, {weak}."


@pytest.mark.parametrize("register", ["ours", "airflow"], indirect=True)
class TestWhereSecretsCanBeListed:
    def test_a_strong_secret_is_found_when_escaped(self, register):
        register('p"ss/w0rd!')
        assert mask_strong_secrets(json.dumps('p"ss/w0rd!')) == '"***"'

    @pytest.mark.parametrize("text", ["9123456", "0.12345", "12345.6", "x12345", "postgresql", "postgres_id"])
    def test_a_weak_secret_is_left_inside_a_number_or_a_word(self, register, text):
        register("12345")
        register("postgres")
        assert masked(text) == text

    @pytest.mark.parametrize("text", ["{}", "It is {}.", "db://me:{}@host", r"one\n{}", "pass%3D{}&x"])
    @pytest.mark.parametrize("weak", ["12345", "postgres"])
    def test_a_weak_secret_is_masked_as_a_whole_token(self, register, text, weak):
        register(weak)
        assert masked(text.format(weak)) == text.format("***")


@pytest.mark.parametrize("register", ["ours"], indirect=True)
def test_a_registered_secret_is_masked_in_airflows_log(register, airflows):
    register("xoxb-51-Tq7")
    assert airflows.redact("Sent xoxb-51-Tq7.") == "Sent ***."
