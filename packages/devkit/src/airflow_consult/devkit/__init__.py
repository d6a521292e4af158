"""Emulators, test helpers and the ``airflow-consult`` command.

Import from the module that you need: ``scripted``, ``emulators``, ``conformance`` or ``loopback``.
"""
