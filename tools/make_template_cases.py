"""Writes tests/fixtures/template.cases.json: small templates, and what Python's jinja2 makes of them.

A case holds the rendered `text`, or none where jinja2 raises. All cases see the same variables.
Needs jinja2; the environment is the one that transformers renders chat templates in.
"""

import json
import time
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox

OUTPUT = Path(__file__).resolve().parent.parent / "tests" / "fixtures" / "template.cases.json"

VARIABLES: dict[str, Any] = {
    "word": "h\u00e9llo \u4e16\u754c \U0001f98a",
    "padded": "\u3000\u00a0\x1c a b \u200b\u2028\x85\n",
    "odd": 'it\'s "q" \\ <&> \t\r\n\x00\x08\x0c\x7f\x80\u00ad\u00a0\u2028\ue000\U000e0001',
    "lines": "one\n\ntwo\r\nthree\x0bfour\u2028five\n",
    "numbers": [3, 1, 2],
    "floats": [0.0, -0.0, 1.0, 0.1, 1e-4, 1e-5, 123456789.125, 1e15, 1e16, 1.5e300, 5e-324, -2.5],
    "largest": 18446744073709551615,
    "nothing": None,
    "schema": {"type": "array", "items": {"enum": ["\u00e9", 1, 2.0, True, None]}, "a": [], "B": {}},
    "wide": {f"key{i}": i for i in range(20, 0, -1)},
    "people": [
        {"name": "bob", "age": 30, "tags": ["x"]},
        {"name": "Alice", "age": 25, "tags": []},
        {"name": "Carl", "age": 30, "boss": {"name": "Alice"}},
    ],
    "messages": [
        {"role": "system", "content": " Be brief. "},
        {"role": "developer", "content": [{"type": "text", "text": "Use tools."}]},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nHello", "tool_calls": None},
        {"role": "tool", "content": "42"},
    ],
}

# Expressions are separated by " ; " or a line break. Each is rendered alone, inside {{ }}.
EXPRESSIONS = {
    "literals": r"""
        1_000 ; 1.50 ; 1e3 ; 2.5E-3 ; true ; False ; none ; 'a' "b" ; '}}' ; "%}" ; [] ; () ; (1,) ; 1, 2 ; {}
        [1, 'a', none,] ; {'a': {'b': [1]}} ; {1: 2, 1.0: 3, 'a': 4} ; '\n\t\\\'\"\x41\u00e9\U0001F98A\101\0\q'
        '\x4' ; [[1, 2], [3]].0.1 ; 1 2 ; (1 ; [1 ; 'open ; a. ; @
    """,
    "printing": r"""
        floats ; schema ; [odd] ; ["it's", 'say "a"', word] ; largest ; nothing ; missing ; [missing]
        0.1 + 0.2 ; 1e308 * 10 ; [1e308 * 10 - 1e308 * 10] ; people | string ; true | string ~ none
    """,
    "arithmetic": r"""
        1 + 2 * 3 ; 7 / 2 ; 6 / 2 ; -7 // 2 ; 7 // -2 ; -7 % 3 ; 7 % -3 ; -7.5 // 2 ; -7.5 % 2 ; 1 // 0.1
        2 ** 3 ** 2 ; -2 ** 2 ; 2 ** -1 ; 2 ** 62 ; true + true ; - - 1 ; +1 ; 1 / 0 ; 1 % 0 ; 1 + 'a' ; 'a' + 1
        'a' + none ; 'a' + missing ; 1 + 2 ~ 3 ; 1 ~ 2 * 3 ; 'ab' * 2 ; 2 * [1] ; 'a' * -1 ; [1] + [2] ; [1] + (2,)
        (1,) + (2,) ; -numbers[0] ; -1 | abs ; -'a' ; 2 * none
    """,
    "logic": r"""
        1 < 2 < 3 ; 3 > 2 > 2 ; 1 == 1.0 ; 1 == true ; 'a' < 'B' ; [1, 2] < [1, 3] ; [1] <= [1] ; 1 < 'a' ; 2 >= 2
        [1] == (1,) ; {'a': 1, 'b': 2} == {'b': 2, 'a': 1} ; missing == missing ; missing == none ; none != none
        0 or '' or 'c' ; 1 and [] ; not 1 == 2 ; not missing ; 1 if 0 else 2 if 0 else 3 ; 1 if 0 ; largest > 1
        'l' in word ; '' in '' ; 1 in word ; 2 not in numbers ; 'type' in schema ; 'a' in missing ; 'a' in none
        'key7' in wide ; wide.key20 ; wide['key0'] ; 0 and missing.a ; 'y' if [] | select else 'n'
    """,
    "access": r"""
        word[1] ; word[-1] ; word[99] ; word[1:7] ; word[::-1] ; word[-3:] ; word[5:2] ; word[7:1:-2] ; word[:none]
        numbers[::-1] ; numbers[1:] ; numbers[:-1] ; numbers[-9:9] ; numbers[::9] ; numbers[::-9] ; numbers[::0]
        numbers[3] ; numbers['a'] ; numbers.0 ; (1, 2, 3)[1:] ; schema['items'] ; schema.items is mapping
        schema['keys'] is defined ; people[2].boss.name ; people[0].boss.name ; nothing.a ; nothing[0]
        missing.a ; missing[0] ; nothing[1:] ; word.role is defined ; range(5)[1:3] | list
    """,
    "tests": r"""
        missing is defined ; nothing is not none ; 1 is true ; false is false ; missing is false ; true is number
        true is integer ; largest is integer ; 1.0 is float ; 1 is boolean ; word is string ; word is iterable
        missing is iterable ; nothing is iterable ; schema is sequence ; schema.keys() is sequence ; 3 is odd
        -3 is even ; 9 is divisibleby 3 ; 1 is sameas true ; none is sameas none ; 1 is in numbers ; 'a1' is lower
        'A' is upper ; '1' is lower ; range is callable ; 1 is eq 1 and 2 is gt(1) ; 1 is le 0 ; 1 is nonsense
    """,
    "string methods": r"""
        [padded.strip(), padded.lstrip(), padded.rstrip()] ; word.strip('h\U0001f98a') ; 'aa'.strip('a')
        ' a '.strip('') ; padded.split() ; ' a b  c '.split(none, 1) ; ' a b  c '.rsplit(none, 1) ; ''.split()
        'a,,b,'.split(',') ; 'a,b,c'.split(',', 1) ; 'aaa'.rsplit('aa') ; 'a.b.c'.rsplit('.', maxsplit=1)
        ''.split(',') ; 'a'.split('') ; lines.splitlines() ; lines.splitlines(true) ; word.startswith(('x', 'h'))
        word.endswith('') ; word.startswith(1) ; word.replace('l', 'L', 1) ; word.replace('', '-')
        'ab'.replace('', '-', 2) ; 'aaa'.replace('aa', 'a') ; word.find('\u754c') ; word.find('l', 3)
        word.find('z') ; word.rfind('l') ; word.find('l', -7, -1) ; word.count('l') ; word.count('')
        'stra\u00dfe \ufb01 \u01c6'.upper() ; '\u039f\u03a3 \u03a3 \u0130'.lower() ; "it's a-B 1st".title()
        '\u00e9COLE b'.capitalize() ; '-'.join(['a', 'b']) ; '-'.join([1]) ; 'a=b=c'.partition('=')
        'a=b=c'.rpartition('=') ; 'a'.rpartition('=') ; 'ab'.removeprefix('a') ; 'ab'.removesuffix('a')
        '12'.isdigit() ; ''.isdigit() ; ' \n'.isspace() ; '{} {{{}}} {k}'.format(1, 'a', k=none)
        '{1}{0}'.format(1, 2) ; '{}'.format() ; '%s%% %r %d' % ('a', 'b', 3) ; '%s' % numbers ; '%s' % (1, 2)
        nothing.strip()
    """,
    "other methods": r"""
        schema.get('type') ; schema.get('z') ; schema.get('z', 1) ; schema.keys() | list ; wide.values() | sum
        people[0].items() | list ; numbers.index(2) ; numbers.index(7) ; numbers.count(1) ; numbers.append(1)
        schema.pop('a') ; schema.update({})
    """,
    "functions": r"""
        range(3) | list ; range(5, 0, -2) | list ; range(2, 2) | length ; range(1, 2, 0) ; range(200000) | length
        dict(a=1, b=[2]) ; dict({'a': 1}, a=2) ; dict([('k', 1)]) ; namespace({'a': 1}).a ; raise_exception('no')
        strftime_now('%Y') | length ; strftime_now('%%') ; strftime_now is defined ; missing() ; word()
    """,
    "filters of values": r"""
        missing | default('d') ; nothing | default('d') ; '' | d('d', true) ; [missing | default] ; nothing | trim
        [padded | trim] ; 'xax' | trim('x') ; missing | trim ; word | length ; missing | length ; nothing | length
        word | upper ; 1 | lower ; "it's a-b (c)" | title ; 'aB c' | capitalize ; 121 | replace(1, 3)
        ' 42 ' | int ; '4.7' | int ; 'x' | int(7) ; -4.7 | int ; nothing | int ; missing | int ; '1e3' | float
        2 | float ; 'x' | float ; 2.5 | round ; 2.675 | round(2) ; 2.1 | round(0, 'ceil') ; 3 | round ; -2.5 | abs
        lines | indent ; 'a\n\nb' | indent(2, true, true) ; 'a\nb' | indent('> ') ; '%s-%s' | format(1, 2)
        '<a href="x">&\'' | e ; '<' | safe | e ; '<' + ('<' | safe) + '"' ; '<' ~ ('<' | safe) ; 1 | nonsense
    """,
    "tojson": r"""
        schema | tojson ; odd | tojson ; floats | tojson ; largest | tojson ; word | tojson(ensure_ascii=true)
        odd | tojson(true) ; schema | tojson(indent=2) ; numbers | tojson(indent=0) ; (1, 2) | tojson
        schema | tojson(separators=(',', ':'), sort_keys=true) ; {1: 1, none: 2, false: 3, 1.5: 4} | tojson
        missing | tojson ; numbers | select | tojson ; '<' + ('<' | tojson) ; [1e308 * -10] | tojson
    """,
    "filters of sequences": r"""
        word | list ; schema | list ; word | first ; word | last ; [] | first ; schema | first ; numbers | last
        word | reverse ; numbers | reverse | list ; numbers | join ; people | join(', ', attribute='name')
        missing | items | list ; word | items | list ; nothing | items | list ; schema | items | first
        people | map(attribute='boss.name', default='-') | list ; people | map(attribute='boss') | list
        numbers | map('string') | map('replace', '1', 'x') | list ; nothing | map('trim') | list
        numbers | select('odd') | list ; numbers | reject('>', 1) | list ; [0, 1, ''] | select | list
        people | selectattr('age', 'equalto', 30) | map(attribute='name') | list ; nothing | select | list
        people | rejectattr('tags') | list | length ; people | selectattr('boss', 'defined') | first
        ['b', 'C', 'a'] | sort ; ['b', 'C', 'a'] | sort(case_sensitive=true) ; [1, 'a'] | sort
        people | sort(attribute='age', reverse=true) | map(attribute='name') | join ; schema | dictsort | first
        wide | dictsort(by='value', reverse=true) | last ; ['a', 'A', 'b', 'a'] | unique | list ; numbers | max
        people | min(attribute='name') ; [] | max ; people | sum(attribute='age') ; [[1], [2]] | sum(start=[])
    """,
}

TEMPLATES = {
    "whitespace": [
        "",
        "a\n",
        "a\n\n",
        "a\r\nb\rc\r\n{% if 1 %}\r\n  {{ 'x\r\ny' }}\r\n  {% endif %}\r\n",
        "  {% if 1 %}\n a\n\t{% endif %}\n\nb",
        "a {% if 1 %} b {% endif %} c",
        "a \n {%- if 1 -%} \n b \n {%- endif -%} \n c",
        "  {%+ if 1 +%}\n  {% endif %}",
        "  {{ 1 }}\n  {{- 2 -}}\n  {{+ 3 }}\n",
        "{{ 1 }}  {% if 1 %}  {% endif %}|{% if 1 %}\n  {% endif %}|",
        "a\u3000\u00a0{{- 1 -}}\u2003b\n\u00a0{% if 1 %}c{% endif %}",
        "a\n  {# note #}\nb {#- note -#} c {#+ {{ +#}\nd{##}e{#-#} f",
        "{ {{ '{' }} } {",
        "{{ 1 -}} {{ 2 - 1}} {{ {'a': {'b': 1}}}} {{\n1\n+\n2\n}}",
        " {% raw %}\n{{ a }} {% if %}\n {% endraw %}\n{%- raw -%} b {%- endraw -%} c",
        "{{ 'a\\\nb' }}",
    ],
    "syntax errors": [
        "{{",
        "{{ }}",
        "{# a",
        "{% raw %}a",
        "{% if 1 %}",
        "{% if 1 %}{% endfor %}",
        "{% endif %}",
        "{% if 1 %}{% else %}{% elif 2 %}{% endif %}",
        "{% for a %}{% endfor %}",
        "{% break %}",
        "{% do 1 %}",
        "{% set 1 = 2 %}",
        "{{ range(a=1, 2) }}",
    ],
    "loops": [
        "{% for n in numbers %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0] }}{% endfor %}",
        "{% for n in numbers %}{{ [loop.first, loop.last, loop.length, loop.depth] }}{% endfor %}",
        "{% for n in numbers %}{{ loop.previtem }}<{{ loop.cycle('a', 'b') }}>{{ loop.nextitem }} {% endfor %}",
        "{% for n in numbers if n > 1 %}{{ n }}/{{ loop.length }} {% endfor %}",
        "{% for c in word %}[{{ c }}]{% endfor %}{% for k in schema %}{{ k }}{% endfor %}",
        "{% for a, (b, c) in [(1, 'xy')] %}{{ a ~ b ~ c }}{% endfor %}",
        "{% for a, b in [(1, 2, 3)] %}{% endfor %}",
        "{% for a in missing %}{% else %}none{% endfor %}{% for a in 1, 2 %}{{ a }}{% else %}no{% endfor %}",
        "{% for a in nothing %}{% endfor %}",
        "{% for a in [1] %}{% break %}{% else %}else{% endfor %}",
        "{% for n in range(6) %}{% if n == 1 %}{% continue %}{% elif n == 4 %}{% break %}{% endif %}"
        "{{ n }}{% endfor %}",
        "{% for a in 'ab' %}{% set outer = loop %}{% for b in 'xy' %}{{ outer.index }}{{ loop.index }}"
        "{% break %}{% endfor %}{{ loop.index }} {% endfor %}",
    ],
    "scopes": [
        "{% set a = 1 %}{% for n in numbers %}{{ a }}{% set a = a + n %}{{ a }} {% endfor %}{{ a }}{{ n }}",
        "{% for n in numbers %}{% if loop.first %}{% set a = 1 %}{% endif %}[{{ a }}]{% endfor %}",
        "{% if 1 %}{% set a, b = 1, 2 %}{% endif %}{{ a }}{{ b }}{% set word = word[0] %}{{ word }}",
        "{% set ns = namespace(n=0) %}{% for n in numbers %}{% set ns.n = ns.n + n %}{% endfor %}{{ ns['n'] }}",
        "{% set ns = namespace() %}{% set ns.me = ns %}{{ ns.me.me == ns }}{{ ns.other }}",
        "{% set schema.a = 1 %}",
        "{% set a %} x{% set b = 1 %}{{ b }} {% endset %}[{{ a }}{{ b }}]",
        "{% set a | trim | upper %} x {% endset %}{{ a }}{% filter replace('a', 'b') | upper %}a{% endfilter %}",
        "{% set a = 1 %}{% with a = 2, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{{ b }}",
        "{% set a = 'x' ~ 'y' %}{% set b = a ~ '1' %}{% set c = a ~ '2' %}{{ [a, b, c, b ~ b, b[1:] ~ a] }}",
    ],
    "macros": [
        "{% macro m(a, b=a ~ '!', c=none) %}{{ a }}{{ b }}{{ c }}{% endmacro %}{{ m(1) }} {{ m(c=3, a=2) }} {{ m() }}",
        "{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(30) | length }}",
        "{% macro m() %}[{{ n }}{{ late }}]{% endmacro %}{% set late = 1 %}{% for n in 'a' %}{{ m() }}{% endfor %}",
        "{% macro m(a) %}{% macro inner() %}{{ a }}{% endmacro %}{{ inner() }}{% endmacro %}{{ m(1) + m(2) }}",
        "{% macro m(word) %}{{ word is defined }}{% set a = 1 %}{% endmacro %}{{ m() }}{{ a }}",
        "{% macro m() %}x{% endmacro %}{% set ns = namespace(f=m) %}{% set f = m %}{{ ns.f() }}{{ f() }}",
        "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
        "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    ],
    "chat idioms": [
        "{% set text = messages[3].content %}"
        "{{ text.split('</think>')[0].rstrip('\\n').split('<think>')[-1].lstrip('\\n') }}|"
        "{{ text.split('</think>')[-1].lstrip('\\n') }}",
        "{% set ns = namespace(count=0, text='') %}\n{% for m in messages %}\n"
        "  {% if ns.count == loop.index0 and m.role in ['system', 'developer'] %}\n"
        "    {% set part = m.content if m.content is string else m.content | map(attribute='text') | join %}\n"
        "    {% set ns.text = ns.text + ('\\n' if ns.text else '') + part | trim %}\n"
        "    {% set ns.count = ns.count + 1 %}\n  {% endif %}\n{% endfor %}\n"
        "{{ ns.text }}|{{ messages[ns.count:] | map(attribute='role') | join(',') }}",
        "{% for i in range(messages | length - 1, -1, -1) %}{{ messages[i]['role'][:1] | upper }}{% endfor %}",
        "{% for name in schema if name not in ('type',) %}{% set value = schema[name] %}"
        "{{ value | tojson | safe if value is mapping or (value is sequence and value is not string) "
        "else value | string }}{% endfor %}",
        "{% for m in messages %}{% if (m['role'] == 'user') != (loop.index0 % 2 == 0) %}"
        "{{ raise_exception('roles must alternate') }}{% endif %}{% endfor %}",
    ],
}


def make_environment() -> jinja2.Environment:
    def raise_exception(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def tojson(
        value: object,
        ensure_ascii: bool = False,
        indent: int | None = None,
        separators: tuple[str, str] | None = None,
        sort_keys: bool = False,
    ) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = raise_exception
    environment.globals["strftime_now"] = time.strftime
    return environment


def make_case(environment: jinja2.Environment, group: str, template: str) -> dict[str, str | None]:
    try:
        text = environment.from_string(template).render(VARIABLES)
    except (jinja2.TemplateError, ArithmeticError, LookupError, SyntaxError, TypeError, ValueError):
        text = None
    return {"group": group, "template": template, "text": text}


def main() -> None:
    templates = [
        (group, "{{ " + expression.strip() + " }}")
        for group, block in EXPRESSIONS.items()
        for line in block.strip().splitlines()
        for expression in line.split(" ; ")
    ]
    templates += [(group, template) for group, members in TEMPLATES.items() for template in members]
    environment = make_environment()
    cases = ",\n".join(json.dumps(make_case(environment, group, template)) for group, template in templates)
    OUTPUT.write_text(f'{{"variables": {json.dumps(VARIABLES)},\n"cases": [\n{cases}\n]}}\n', encoding="utf-8")
    print(f"wrote {len(templates)} cases to {OUTPUT}")


if __name__ == "__main__":
    main()
