"""The calling model: a script behind OpenAI's chat API, so that Dags reach it as they would a real one."""

import json

from werkzeug import Request, Response


def call(tool, **arguments):
    return {"name": tool, "arguments": json.dumps(arguments)}


class ScriptedModel:
    """Makes the script's tool calls, one a turn, and then answers with the last result that it was given."""

    def __init__(self):
        self.requests = []
        self.failures_before_answering = 0
        self._steps = ()

    def script(self, *steps):
        """Set the turns of every run. A step is a :func:`call`, or a function from the prompt to one."""
        self._steps = steps

    @property
    def tools(self):
        """The tools that it was offered, by name."""
        return {tool["function"]["name"]: tool["function"] for tool in self.requests[-1]["tools"]}

    @property
    def results(self):
        """What each call of the latest run gave."""
        return _contents(self.requests[-1], "tool")

    def results_for(self, prompt):
        """Return what each call gave in the run that had this prompt."""
        *_, last = (body for body in self.requests if _contents(body, "user") == [prompt])
        return _contents(last, "tool")

    @Request.application
    def __call__(self, request):
        body = request.get_json()
        self.requests.append(body)
        [prompt], results = _contents(body, "user"), _contents(body, "tool")
        if len(results) < len(self._steps):
            step = self._steps[len(results)]
            function = step(prompt) if callable(step) else step
            made = {"id": f"call-{len(results)}", "type": "function", "function": function}
            return _completion("tool_calls", tool_calls=[made])
        if self.failures_before_answering:
            self.failures_before_answering -= 1
            return Response("The model failed.", 400)  # The SDK would retry a 500 by itself.
        return _completion("stop", content=results[-1])


def _contents(body, role):
    return [message["content"] for message in body["messages"] if message["role"] == role]


def _completion(reason, **message):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", **message}}
    body = {"id": "one", "object": "chat.completion", "created": 1, "model": "scripted", "choices": [choice]}
    return Response(json.dumps(body), content_type="application/json")
