import pytest

from mitmproxy_mnemonic.server.llama import Llama
from mitmproxy_mnemonic.server.probes import probe_specials
from tests.rig import models, tool_call
from tests.server.talk import user, words

STRICT = """
{%- for message in messages %}
{%- if message.role == 'user' and not loop.first and messages[loop.index0 - 1].role in ['user', 'tool'] %}
{{- raise_exception('Roles must alternate.') }}
{%- endif %}
{{- '<issue_start>[TURN]' + message.role + '\n' + (message.reasoning_content or '') + (message.content or '') }}
{%- for call in message.tool_calls or [] %}
{%- if call.id | length != 9 %}{{ raise_exception('Ids have 9 characters.') }}{% endif %}
{{- '[CALL]' + call.function.name + '[ID]' + call.id + '[ARGS]' + call.function.arguments | tojson }}
{%- endfor %}
{{- '<|im_end|>' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<issue_start>[TURN]assistant\n' }}{% endif %}
"""


@pytest.mark.parametrize("strict", [False, True])
async def test_the_templates_rules_and_overheads_are_measured(start_server, connect, strict):
    server = connect(start_server(models.tiny(template=STRICT) if strict else None, window=2048))
    model = await server.model("", {})
    rules, count, llama = model.template, model.counter.count, Llama(server.link, "", {}, "count")
    assert (rules.alternates, rules.short_ids, rules.keeps_reasoning) == (strict,) * 3
    assert "<issue_start>" in rules.specials and "<|im_end|>" not in rules.specials
    assert await probe_specials(llama, STRICT) == ("<issue_start>",)

    call = tool_call("bash", command="ls") | {"id": "aB3dE6gH9"}
    turn = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": words(7)},
        {"role": "assistant", "content": words(7)},
        user(words(7)),
    ]
    short, long = [len(await llama.tokenize(await llama.render({"messages": [user("hi"), *turn * n]}))) for n in (1, 9)]
    texts = 3 * count(words(7)) + count("bash") + count(call["function"]["arguments"])
    assert texts + 3 * rules.per_message + rules.per_call + rules.per_result == pytest.approx((long - short) / 8, abs=4)
