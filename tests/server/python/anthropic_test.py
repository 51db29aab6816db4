"""Drives the demo model through Anthropic's SDK, which checks every reply and event against its own types."""

import json
import unittest
from typing import Any

import demo_server as demo
from demo_server import user

try:
    import anthropic
except ImportError:
    demo.skip_without("anthropic")

TOOLS = [demo.WEATHER | {"input_schema": demo.WEATHER_SCHEMA}]


class WholeMessages(demo.DemoTest):
    def setUp(self) -> None:
        self.client = self.enterContext(
            anthropic.Anthropic(
                base_url=self.server.url,
                api_key=demo.KEY,
                max_retries=0,
                http_client=anthropic.DefaultHttpxClient(trust_env=False),
                _strict_response_validation=True,
            )
        )

    def create(self, **request: Any) -> Any:
        return self.client.messages.create(**request)

    def ask(self, *messages: Any, **request: Any) -> Any:
        defaults = {"model": "any", "max_tokens": 200, "extra_body": {"temperature": 0}}
        return self.create(messages=messages, **defaults | request)

    def test_models(self) -> None:
        self.assertEqual([model.id for model in self.client.models.list()], ["tiny-flash-Q4"])

    def test_usage_agrees_with_count_tokens(self) -> None:
        reply = self.ask(user("Hello!"))
        self.assertEqual((reply.content[0].text, reply.stop_reason), (demo.GREETING, "end_turn"))
        count = self.client.messages.count_tokens(model="any", messages=[user("Hello!")])
        self.assertEqual(reply.usage.input_tokens + reply.usage.cache_read_input_tokens, count.input_tokens)

    def test_thinking_comes_apart_from_the_answer(self) -> None:
        thinking, text = self.ask(user("What is 47 + 38?"), thinking={"type": "adaptive"}).content
        self.assertIn("The sum is 85.", thinking.thinking)
        self.assertEqual(text.text, "47 + 38 = 85")

    def test_a_budget_cuts_the_thinking_short(self) -> None:
        thinking, _ = self.ask(user("What is 47 + 38?"), thinking={"type": "enabled", "budget_tokens": 4}).content
        self.assertNotIn("Tens", thinking.thinking)

    def test_tool_round_trip(self) -> None:
        request = {"tools": TOOLS, "thinking": {"type": "adaptive"}}
        question = user(demo.WEATHER_QUESTION)
        first = self.ask(question, **request)
        call = first.content[-1]
        self.assertEqual((first.stop_reason, call.name, call.input), ("tool_use", "get_weather", {"city": "Paris"}))
        result = {"type": "tool_result", "tool_use_id": call.id, "content": demo.WEATHER_RESULT}
        turns = [{"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
        reply = self.ask(question, *turns, **request)
        self.assertEqual(reply.content[-1].text, demo.WEATHER_ANSWER)
        self.assertLess(0, reply.usage.cache_read_input_tokens)

    def test_a_call_can_be_demanded(self) -> None:
        schema = demo.VERDICT_SCHEMA
        tools = [{"name": "judge", "strict": True, "input_schema": schema}]
        call = self.ask(user("Hello!"), tools=tools, tool_choice={"type": "any"}).content[0]
        self.assertIn(call.input, [{"verdict": "yes"}, {"verdict": "no"}])

    def test_json_schema(self) -> None:
        reply = self.ask(
            user("Hello!"), output_config={"format": {"type": "json_schema", "schema": demo.VERDICT_SCHEMA}}
        )
        self.assertIn(json.loads(reply.content[0].text), [{"verdict": "yes"}, {"verdict": "no"}])

    def test_stop_reasons(self) -> None:
        reply = self.ask(user("Count to 40."), stop_sequences=[", 4"])
        self.assertEqual((reply.content[0].text, reply.stop_sequence), ("1, 2, 3", ", 4"))
        self.assertEqual(self.ask(user("Count to 40."), max_tokens=3).stop_reason, "max_tokens")

    def test_errors(self) -> None:
        with self.assertRaisesRegex(anthropic.BadRequestError, "prompt is too long"):
            self.ask(user("Hello! " * 2000))
        self.client = self.client.with_options(api_key="wrong")
        with self.assertRaises(anthropic.AuthenticationError):
            self.ask(user("Hello!"))


class StreamedMessages(WholeMessages):
    def create(self, **request: Any) -> Any:
        with self.client.messages.stream(**request) as stream:
            return stream.get_final_message()


if __name__ == "__main__":
    unittest.main()
