"""For vendor authors: all that a platform's hook need not write for itself.

``adapter.replies`` reads what agents send, and ``adapter.http`` serves platforms that have no SDK. Import
those two at the first call, so that parsing a Dag does not pay for them.
"""

from airflow_consult.contract._checks import is_template
from airflow_consult.contract._scope import Scope
from airflow_consult.contract._secrets import register_secret
from airflow_consult.contract.adapter._background import BackgroundVendorHook
from airflow_consult.contract.adapter._exchange import Consultation, Exchange
from airflow_consult.contract.adapter._options import AgentOptions, Key
from airflow_consult.contract.adapter._session_ids import fitted_session_id, new_session_id
from airflow_consult.contract.adapter._vendor import VendorHook

__all__ = [
    "AgentOptions",
    "BackgroundVendorHook",
    "Consultation",
    "Exchange",
    "Key",
    "Scope",
    "VendorHook",
    "fitted_session_id",
    "is_template",
    "new_session_id",
    "register_secret",
]
