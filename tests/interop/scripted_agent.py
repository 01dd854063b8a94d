"""Runs `recipe.run` with a scripted model, in the frameworks' own environment. See test_recipes.py.

The arguments are the framework, the job's name, and the script as JSON: a list of turns, each a list of URLs that the
model buys at once. The model repeats a call if its result says so. Its final answer is every other result, as JSON.
"""

import itertools
import json
import sys

import recipe


class Script:
    def __init__(self, turns):
        self.results = []
        self._turns = iter(turns)
        self._ids = (f"call-{number}" for number in itertools.count())
        self._calls = {}

    def next_calls(self, results):
        """Take the tools' results by call id, and return the URL of each new call by its id."""
        to_repeat = []
        for call_id, url in self._calls.items():
            if "Repeat this call to ask" in results[call_id]:
                to_repeat.append(url)
            else:
                self.results.append(results[call_id])
        self._calls = {next(self._ids): url for url in to_repeat or next(self._turns, [])}
        return self._calls

    @property
    def answer(self):
        return json.dumps(self.results)


def for_pydantic_ai(script):
    from pydantic_ai import ModelResponse, TextPart, ToolCallPart, ToolReturnPart, models
    from pydantic_ai.models.function import FunctionModel

    def respond(messages, _):
        results = {part.tool_call_id: part.content for part in messages[-1].parts if isinstance(part, ToolReturnPart)}
        calls = [ToolCallPart("buy", {"url": url}, call_id) for call_id, url in script.next_calls(results).items()]
        return ModelResponse(parts=calls or [TextPart(script.answer)])

    models.ALLOW_MODEL_REQUESTS = False
    return FunctionModel(respond)


def for_langgraph(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        _llm_type = "scripted"

        def bind_tools(self, _):
            return self

        def _generate(self, messages, **_):
            results = {each.tool_call_id: each.content for each in messages if isinstance(each, ToolMessage)}
            calls = [{"name": "buy", "args": {"url": url}, "id": id} for id, url in script.next_calls(results).items()]
            message = AIMessage("" if calls else script.answer, tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Scripted()


def for_openai_agents(script):
    from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

    def respond(request):
        results = {item["call_id"]: item["output"] for item in request.input if "output" in item}
        calls = [function_call("buy", {"url": url}, call_id=id) for id, url in script.next_calls(results).items()]
        return calls or [assistant_message(script.answer)]

    return ScriptedModel([ModelStep.respond(respond)] * 10)


MODELS = {"pydantic-ai": for_pydantic_ai, "LangGraph": for_langgraph, "OpenAI Agents": for_openai_agents}

if __name__ == "__main__":
    framework, job_name, turns = sys.argv[1:]
    print("\n" + recipe.run(MODELS[framework](Script(json.loads(turns))), "Buy these.", job_name=job_name))
