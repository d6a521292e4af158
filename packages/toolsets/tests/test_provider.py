import subprocess
import sys


def test_listing_providers_does_not_import_pydantic_ai():
    script = """
import sys
from importlib.metadata import distribution

[provider] = distribution("airflow-consult-toolsets").entry_points.select(group="apache_airflow_provider")
print(provider.load()()["package-name"], "pydantic_ai" in sys.modules)
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output == "airflow-consult-toolsets False\n"
