"""For a database without a read-only mode: lets through only what sqlglot shows to be one query."""

import glob
import re

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from airflow_consult.toolsets._hook.effects.files import Files
from airflow_consult.toolsets._hook.effects.naming import Refused

_DIALECTS = {"gcpbigquery": "bigquery", "mssql": "tsql", "hiveserver2": "hive", "impala": "hive"}
_PLACEHOLDER = re.compile(r"%(?:\(\w+\))?s\b")
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER)
_WRITING = (exp.DML, exp.DDL, exp.Into, exp.Lock, exp.Command, exp.NextValueFor)
# T-SQL needs no semicolon, so in "select 1 delete from t" the parser's alias is the server's statement.
_STATEMENTS = re.compile(
    "alter|backup|checkpoint|commit|create|dbcc|delete|deny|drop|exec|execute|grant|kill|reconfigure|restore"
    "|revoke|shutdown|update|updatetext|waitfor|writetext|openquery|openrowset|opendatasource",
    re.IGNORECASE,
)


def check_query(sql: str, conn_type: str, files: Files) -> None:
    dialect = sqlglot.Dialect.get(_DIALECTS.get(conn_type, conn_type))
    text = _PLACEHOLDER.sub("?", sql.strip().rstrip(";"))
    try:
        tokens = sqlglot.tokenize(text, dialect)
        trees = [tree for tree in sqlglot.parse(text, dialect) if not isinstance(tree, exp.Semicolon | None)]
    except (SqlglotError, RecursionError) as error:
        fault = re.sub(r"\x1b\[\d+m", "", str(error))
        raise Refused(
            f"This tool is read-only, and could not make sure that this is a query: {fault}"
        ) from None
    # Where the dialect is unknown, so is what ends a string or a comment.
    is_ambiguous = dialect is None and bool(re.search(r";|\\'|/\*", text))
    if len(trees) != 1 or is_ambiguous or not _is_query(trees[0]) or any(map(_starts_a_statement, tokens)):
        raise Refused("This tool is read-only: give one query, with no other statement in or after it.")
    for token in tokens:  # An embedded database, such as DuckDB, reads the worker's files unheard.
        if token.token_type in _QUOTED and re.search(r"\w[./]|/\w", token.text) and glob.glob(token.text):  # noqa: PTH207
            files.check(token.text)


def _is_query(tree: exp.Expr) -> bool:
    return isinstance(tree, exp.Query | exp.Describe | exp.Show) and tree.find(*_WRITING) is None


def _starts_a_statement(token: Token) -> bool:
    return token.token_type not in _QUOTED and bool(_STATEMENTS.fullmatch(token.text))
