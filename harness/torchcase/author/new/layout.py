"""Arranges the steps of an experiment as the body of a case."""

import ast
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count

from torchcase.author.new.backward import Loss
from torchcase.author.new.devices import DEVICE
from torchcase.author.new.notes import Unconvertible
from torchcase.author.new.printing import Printer, indented
from torchcase.author.new.steps import MARK, TracedStep
from torchcase.author.scopes import Definition, mentioned, renamed

BODY_NAMES = ("model", "args", "kwargs", "calls", "loss", "observe", "dynamic_shapes")
_LINE_LENGTH = 100


@dataclass(frozen=True)
class Body:
    steps: tuple[TracedStep, ...]
    # The steps that bind the body names `model` and `dynamic_shapes`, by the name that the tracer made.
    declared: Mapping[str, str]
    loss: Loss | None
    observed: Sequence[ast.expr]


def lay_out(body: Body, printer: Printer) -> str:
    return _Layout(body, printer).text()


class _Layout:
    def __init__(self, body: Body, printer: Printer) -> None:
        self._body = body
        self._printer = printer
        self._loss_steps = body.loss.steps if body.loss else ()
        self._names = _final_names(body, (*body.steps, *self._loss_steps))
        self._calls = [step for step in body.steps if step.kind == "call"]
        # A block's header is printed with the first step that stands in it.
        self._steps = [step for step in body.steps if step.kind != "header"]
        self._headers = {step.index: step for step in body.steps if step.kind == "header"}
        # An item of `calls` is positional or keywords, so a call with both takes its keywords from `kwargs`.
        self._shares_keywords = any(_call(call).args and _call(call).keywords for call in self._calls)
        first = self._calls[0]
        late = {
            name
            for s in body.steps
            if s.index > first.index or s.loops or s in first.loops
            for name in s.binds
        }
        self._sets_keywords = self._shares_keywords and (
            len({self._keywords(call) for call in self._calls}) > 1
            or any(mentioned(keyword) & late for keyword in _call(first).keywords)
        )

    def text(self) -> str:
        first = self._calls[0]
        early = [s for s in self._steps if s.index < first.index and not {*s.loops} & {*first.loops}]
        late = [step for step in self._steps if step not in early]
        for step in late:
            if step.binds & {*self._body.declared}:
                raise Unconvertible(
                    step.line, "a case has one program, but this loop makes several. Pick one"
                )
        # A helper's variables that its functions capture stay in a function: Dynamo treats globals apart.
        variables = {
            name for step in self._body.steps if not isinstance(step.node, Definition) for name in step.binds
        }
        captured = {name for step in self._steps for name in step.reads_later & variables if MARK in name} - {
            DEVICE
        }
        start = next((at for at, step in enumerate(early) if captured and step.callers), len(early))
        enclosed = {name for step in early[start:] for name in step.binds if MARK in name} - {
            *self._body.declared
        }
        ending = [*self._inputs(early, late, enclosed), *self._loss(), *self._observe()]
        if start == len(early):
            return _join([*self._block(early), *ending])
        inner = _join([*self._block(early[start:]), *ending], nested=True)
        shared = {self._name(name) for step in early[start:] for name in step.binds - enclosed}
        shared |= set(re.findall(rf"^(?:def )?({'|'.join(BODY_NAMES)})\b", inner, re.MULTILINE))
        builder = self._unused("build")
        function = _function(f"{builder}()", [f"global {', '.join(sorted(shared))}", inner])
        return _join([*self._block(early[:start]), function, f"{builder}()"])

    def _inputs(
        self, early: Sequence[TracedStep], late: Sequence[TracedStep], enclosed: set[str]
    ) -> list[str]:
        first = self._calls[0]
        is_plain = late == self._calls and not any(call.within for call in self._calls)
        if is_plain and len(late) == 1:
            both = (f"args = {self._positional(first)}", f"kwargs = {self._keywords(first)}")
            return [line for line in both if not line.endswith(("= ()", "= {}", "= args"))]
        shared = "{}" if self._sets_keywords else self._keywords(first)
        lines = (f"kwargs = {shared}",) if self._shares_keywords else ()
        own = {name for step in early if isinstance(step.node, ast.Assign) for name in step.binds}
        derived = any(
            not isinstance(item, ast.Name) and mentioned(item) & own
            for c in self._calls
            for item in _items(c)
        )
        # An input made from another is made when its turn comes: an earlier call may have changed its source.
        if is_plain and not derived and not self._sets_keywords:
            return [*lines, f"calls = {_list([self._item(call) for call in self._calls])}"]
        visible = {name for step in early for name in step.binds} | {*self._body.declared}
        visible |= {name for step in self._steps for name in step.reads_later}
        visible |= {name for step in self._loss_steps for name in step.reads | step.reads_later}
        headers = [header for step in late for header in step.within]
        rebound = visible & {name for step in (*late, *headers) if step.kind != "call" for name in step.binds}
        scopes = (("global", rebound - enclosed), ("nonlocal", rebound & enclosed))
        declarations = [
            f"{word} {', '.join(sorted(map(self._name, names)))}" for word, names in scopes if names
        ]
        return [*lines, _function("calls()", [*declarations, *self._block(late)])]

    def _item(self, call: TracedStep) -> str:
        only_keywords = _call(call).keywords and not self._shares_keywords
        return self._keywords(call) if only_keywords else self._positional(call)

    def _positional(self, call: TracedStep) -> str:
        values = _call(call).args
        if len(values) == 1 and isinstance(values[0], ast.Starred):
            spread = values[0].value
            binders = [step for step in self._steps if getattr(spread, "id", "") in step.binds]
            is_sequence = binders and all(isinstance(step.value, ast.Tuple | ast.List) for step in binders)
            return self._text(spread) if is_sequence else f"tuple({self._text(spread)})"
        items = ", ".join(map(self._text, values))
        return f"({items},)" if len(values) == 1 else f"({items})"

    def _keywords(self, call: TracedStep) -> str:
        keywords = _call(call).keywords
        if len(keywords) == 1 and keywords[0].arg is None and isinstance(keywords[0].value, ast.Dict):
            return self._text(keywords[0].value)
        items = (
            f'"{k.arg}": {self._text(k.value)}' if k.arg else f"**{self._text(k.value)}" for k in keywords
        )
        return f"{{{', '.join(items)}}}"

    def _loss(self) -> list[str]:
        if not self._body.loss:
            return []
        steps = [replace(step, within=()) for step in self._loss_steps]
        return [_function(f"loss({self._name(self._body.loss.output)})", self._block(steps))]

    def _observe(self) -> list[str]:
        texts = [self._text(node) for node in self._body.observed]
        pairs = ", ".join(f'"{text}": {text}' for text in texts)
        return [_function("observe()", [f"return {{{pairs}}}"])] if texts else []

    def _block(self, steps: Sequence[TracedStep], depth: int = 0) -> list[str]:
        chunks: list[str] = []
        position = 0
        while position < len(steps):
            header = steps[position].within[depth : depth + 1]
            end = position + 1
            if header:
                while end < len(steps) and steps[end].within[depth : depth + 1] == header:
                    end += 1
                if inner := self._block(steps[position:end], depth + 1):
                    opening = self._text(self._headers.get(header[0].index, header[0]).node)
                    chunks.append(f"{opening}\n{indented(_join(inner, nested=True))}")
            else:
                lines = self._statement(steps[position])
                # A helper that seeds does so for the eager run too.
                chunks += [] if lines == chunks[-1:] and "manual_seed(" in "".join(lines) else lines
            position = end
        return chunks

    def _statement(self, step: TracedStep) -> list[str]:
        if step.kind == "call":
            setting = (
                ["kwargs.clear()", f"kwargs.update({self._keywords(step)})"] if self._sets_keywords else []
            )
            return [*setting, f"yield {self._item(step)}"]
        text = self._text(step.node)
        if isinstance(step.node, ast.Assign) and not step.node.lineno:
            text = f"{self._text(step.node.targets[0])} = {self._text(step.node.value)}"
        if re.fullmatch(r"(\w+) = \1", text):
            return []
        return [text.removeprefix("_ = ")]

    def _text(self, node: ast.stmt | ast.expr) -> str:
        return self._printer.text(renamed(node, self._names))

    def _name(self, name: str) -> str:
        return self._names.get(name, name)

    def _unused(self, base: str) -> str:
        return _free_name(base, {*self._names.values(), *_every_name(self._body.steps)})


def _final_names(body: Body, steps: Sequence[TracedStep]) -> dict[str, str]:
    """Gives the tracer's names plain spellings, and moves the report's own out of the harness's way."""
    names = dict(body.declared)
    outer = [name for step in steps for name in sorted(step.binds | step.reads | step.reads_later)]
    outer += [name for node in body.observed for name in sorted(mentioned(node))]
    for step in steps:
        # The report's `model` may keep its name if it is the program from then on.
        for made in step.binds & {*body.declared}:
            final = body.declared[made]
            later = (other for other in steps if other.index > step.index and final in other.binds)
            if isinstance(step.value, ast.Name) and step.value.id.partition(MARK)[0] == final:
                rebound = any(getattr(other.value, "id", "") not in body.declared for other in later)
                if not rebound and (step.value.id == final or final not in outer):
                    names[step.value.id] = final
    calls = [step for step in steps if step.kind == "call"]
    spread = [ast.unparse(value) for call in calls for value in _call(call).args]
    if spread == ["*args"] and len(calls) == 1 and not calls[0].within:
        names["args"] = "args"
    taken = {*BODY_NAMES, *(name for name in outer if MARK not in name)}
    for name in dict.fromkeys(outer):
        if name not in names and (MARK in name or name in BODY_NAMES):
            base = name.partition(MARK)[0]
            # A name in a function must not become one of that function's own.
            local = (
                _every_name(step for step in steps if name in step.reads_later) if MARK not in name else ()
            )
            is_result = any(name in call.binds for call in calls)
            if is_result and not (body.loss and name == body.loss.output):
                continue
            names[name] = _free_name(base, {*taken, *local})
            taken |= {names[name]} - {"_"}
    return names


def _every_name(steps: Iterable[TracedStep]) -> set[str]:
    return {node.id for step in steps for node in ast.walk(step.node) if isinstance(node, ast.Name)}


def _free_name(base: str, taken: set[str]) -> str:
    spellings = (f"{base}_{number}" for number in count(2))
    first = f"{base}_" if base in BODY_NAMES else base
    return first if first not in taken else next(name for name in spellings if name not in taken)


def _call(step: TracedStep) -> ast.Call:
    assert isinstance(step.value, ast.Call)
    return step.value


def _items(step: TracedStep) -> list[ast.expr]:
    return [*_call(step).args, *(keyword.value for keyword in _call(step).keywords)]


def _list(items: Sequence[str]) -> str:
    line = f"[{', '.join(items)}]"
    return line if len(line) < _LINE_LENGTH else "[\n" + "".join(f"    {item},\n" for item in items) + "]"


def _function(signature: str, chunks: Sequence[str]) -> str:
    return f"def {signature}:\n{indented(_join(chunks, nested=True))}"


def _join(chunks: Sequence[str], nested: bool = False) -> str:
    text = previous = ""
    for chunk in chunks:
        is_definition = any(
            part.startswith(("def ", "class ", "@", "async def ")) for part in (previous, chunk)
        )
        imports = [part.startswith(("import ", "from ")) for part in (previous, chunk)]
        blank_lines = 2 - nested if is_definition else imports == [True, False]
        text += ("\n" * (blank_lines + 1) if previous else "") + chunk
        previous = chunk
    return text
