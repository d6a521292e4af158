"""What the distributions hold, and how they show themselves once installed."""

import json
from email import message_from_bytes
from zipfile import ZipFile

import pytest
from packaging.requirements import Requirement

from tooling.installer import uv
from tooling.workspace import PACKAGES

each_package = pytest.mark.parametrize("package", PACKAGES.values(), ids=list(PACKAGES))


@each_package
def test_the_sdist_builds_a_typed_wheel_with_the_whole_source(package, dist, tmp_path):
    uv("build", "--wheel", package.sdist(dist), "--out-dir", tmp_path)

    with ZipFile(package.wheel(tmp_path)) as wheel:
        shipped = set(wheel.namelist())

    source = package.folder / "src"
    assert {str(path.relative_to(source)) for path in source.rglob("*.py")} <= shipped
    assert f"airflow_consult/{package.name}/py.typed" in shipped
    assert "airflow_consult/__init__.py" not in shipped
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in shipped)


@each_package
def test_siblings_are_required_by_a_range_that_holds_their_version(package, dist):
    with ZipFile(package.wheel(dist)) as wheel:
        (path,) = (name for name in wheel.namelist() if name.endswith(".dist-info/METADATA"))
        metadata = message_from_bytes(wheel.read(path))
    versions = {sibling.distribution: sibling.version for sibling in PACKAGES.values()}

    for requirement in map(Requirement, metadata.get_all("Requires-Dist")):
        assert requirement.url is None
        if requirement.name in versions:
            assert {bound.operator for bound in requirement.specifier} == {">=", "<"}
            assert versions[requirement.name] in requirement.specifier


def test_airflow_lists_every_package_that_plugs_into_it(fresh):
    fresh.install(*(package.distribution for package in PACKAGES.values()))

    listing = fresh.output("airflow", "providers", "list", "--output=json").splitlines()[-1]

    listed = {row["package_name"]: row["version"] for row in json.loads(listing)}
    providers = [package for name, package in PACKAGES.items() if name not in ("contract", "devkit")]
    assert {package.distribution: package.version for package in providers}.items() <= listed.items()


@pytest.mark.parametrize("extra", ["", "[airflow]"])
def test_importing_the_contract_imports_no_airflow(fresh, extra):
    fresh.install(f"airflow-consult-contract{extra}")
    assert ("apache-airflow" in fresh.versions()) == bool(extra)

    modules = fresh.output(
        "python", "-c", "import sys, airflow_consult.contract; print(*sys.modules)"
    ).split()

    assert "airflow_consult.contract" in modules
    assert "airflow" not in modules
