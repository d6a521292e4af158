"""What each key of an object is for, however it is spelled."""

import re
from functools import lru_cache
from typing import NamedTuple

from airflow_consult.contract.adapter.replies._json import Object, plain_name

Keys = tuple[str, ...]


class Layout(NamedTuple):
    """The keys of one object, as it spells them, by what they are for."""

    # What the object is, and whose.
    label: Keys
    role: Keys
    speaker: Keys
    message_id: Keys
    id: Keys
    # How the run went.
    status: Keys
    code: Keys
    success: Keys
    error: Keys
    error_name: Keys
    error_detail: Keys
    stop: Keys
    alarm: Keys
    waiting: Keys
    done: Keys
    partial: Keys
    usage: Keys
    # Steps on the way to the answer.
    tool_id: Keys
    tool_name: Keys
    tool_calls: Keys
    arguments: Keys
    reasoning: Keys
    # Where the answer may be.
    piece: Keys
    result: Keys
    text: Keys
    structured: Keys
    parts: Keys
    history: Keys
    choices: Keys
    wrapper: Keys
    # Bookkeeping, from what only a run has to what any record may have.
    framework: Keys
    trace: Keys
    session: Keys
    bookkeeping: Keys
    meta: Keys
    incidental: Keys
    unknown: Keys


# Patterns of names in lower case, without separators. The first to match decides.
_PATTERNS = {
    "label": r"(sub|event|message|msg|content|block|chunk|item|step)?type|(event|part|partdelta)?kind|event"
    r"|eventname|class|classname|object|phase|channel",
    "role": r"role|roletype",
    "speaker": r"source|author(name)?|sender(name)?|speaker|from|agent(name)?|node(name)?|langgraphnode",
    "message_id": r"(full)?(message|msg)id|trackingid",
    "id": r"id|uuid|name",
    "status": r"(run|exit|execution)?status|state|outcome",
    "code": r"code|(http)?statuscode|httpstatus|apierrorstatus",
    "success": r"(is)?success(ful)?|ok|succeeded",
    "error": r"(is|has|last)?error|err|error(message|msg|text|description)|exception|errors|failure",
    "error_name": r"(error|exception|original)(type|code|name|class)",
    "error_detail": r"details?|reason|cause|traceback|stack(trace)?|retryable|retryafter\w*|param|hint"
    r"|errordetails?|isretryable",
    "stop": r"(\w*finish(ed)?|stop(ped)?|done|end|block|termination|terminal|exit|completion)reasons?",
    "alarm": r"(is|was)?(truncated|blocked|filtered|aborted|cancell?ed|interrupted|paused|refused)|timedout"
    r"|refusal|tripwire|guardrail(triggered|intervened)|(is)?incomplete|(is|has)failed"
    r"|(max(turns|steps|iterations|tokens)|(turn|step|token)?limit)(reached|exceeded)",
    "waiting": r"interrupt(ion)?s?|(pending|requires?|needs|awaiting)(approvals?|confirmation|action|input)"
    r"|requiredaction|approvalrequ(ired|ests?)|userinputrequests|returncontrol"
    r"|(deferred|pending)tool(use|call|request|approval)?s?",
    "done": r"done|(is)?final|(is)?last|finished|(is)?complete|isfinalanswer|turncomplete",
    "partial": r"(is)?partial",
    "usage": r"(total|token|models?|accumulated|llm)?usage(metadata|details|stats)?|metrics|tokens",
    "tool_id": r"(parent)?(tool(call|use)?|(function)?call)id|observations?",
    "tool_name": r"(tool|function|toolcall)name|tool",
    "tool_calls": r"(current|invalid)?(tool|func|function)(call|use|request|result|response|return|invocation"
    r"|execution|output)(result|request|chunk|delta)?s?|(used|called|executed)tools|executablecode"
    r"|codeexecutionresult|(?!parallel|max|num|total)\w+toolcalls",
    "arguments": r"arg(ument)?s|toolinput|toolargs|parameters",
    "reasoning": r"(redacted)?(reasoning|thinking|thoughts?)(content|text|delta|details|steps)?|toolplan",
    "piece": r"delta|chunk|token|(text|content)(delta|chunk)|delta(text|content)",
    "result": r"result|output|response|answer|reply|completion|generation|finaltext|finalmessage"
    r"|(final|full|agent|assistant|ai|bot|llm|model)(answer|output|response|result|reply)"
    r"|(output|full|response|generated|answer)text|fullcontent|(assistant|ai|agent|bot)message",
    "text": r"text|content|message|msg|raw",
    "structured": r"structured(output|response|content|data)?|jsondict|pydantic|(output)?parsed",
    "parts": r"parts?|contents|(content)?blocks?|items",
    "history": r"(new|all|inner|chat|output|response)?messages|msgs|(intermediate)?steps|events"
    r"|(new|generated)items|tasksoutput|(chat|message|conversation)?history|trajectory|responses|outputs"
    r"|conversation",
    "choices": r"choices|candidates|generations|completions|replies|results",
    "wrapper": r"data|payload|body|value|(raw)?item|kwargs|(last|chat|output|response)message"
    r"|messageoutput|update",
    "framework": r"additionalkwargs|sourcenodes",
    "trace": r"(trace|request|run|invocation|response)id",
    "session": r"\w*(session|thread|conversation|correlation|execution|context|span|actor|agent|turn|chat)id"
    r"|\w*tokens|\w*tokencount|(prompt)?evalcount|tokensused|(num)?turns?|toolsused|totalcostusd",
    "bookkeeping": r"(ai)?model(id|name|version|used|provider)?|timestamp|ts|input|prompt|headers"
    r"|agent\w+|framework|provider(name)?|runtime\w*|sequence(number)?|seq|progress|percent|step(number)?"
    r"|(latency|elapsed|(processing|execution|response)time)\w*|duration(api)?(ms|s|sec|secs|seconds)"
    r"|jsonrpc|isbase64encoded|systemfingerprint|logprobs|stopsequence|(content|choice|output|chunk)index",
    "meta": r"(response|provider)?meta(data)?|(generation)?info|stepresult|incompletedetails|promptfeedback"
    r"|additionalproperties",
    "incidental": r"(user|task|job|tenant|event|parent)id|(created|updated|started|completed|finished)(at)?"
    r"|time|(api|schema|protocol)?version|region|env(ironment)?|index|duration|attempts?|iterations?|cached"
    r"|warnings|annotations",
    "unknown": r".*",
}
_USES = [(use, re.compile(pattern)) for use, pattern in _PATTERNS.items()]
_MOST_KEYS_CACHED = 100


def layout_of(value: Object) -> Layout:
    """Sort the keys of ``value``. A stream repeats a few sets of keys, so each is sorted once."""
    keys = tuple(value)
    return _cached_layout(keys) if len(keys) <= _MOST_KEYS_CACHED else _layout(keys)


def _layout(keys: Keys) -> Layout:
    found: dict[str, list[str]] = {use: [] for use in _PATTERNS}
    for key in keys:
        found[_use(plain_name(key))].append(key)
    return Layout(**{use: tuple(each) for use, each in found.items()})


@lru_cache(maxsize=4096)
def _use(name: str) -> str:
    return next(use for use, pattern in _USES if pattern.fullmatch(name))


_cached_layout = lru_cache(maxsize=1024)(_layout)
