"""The record of one call of a program, and of an exception."""

from __future__ import annotations

from dataclasses import dataclass, field

from .values import Node
from .variant import Statement

# How many earlier calls' outputs are kept alive, to see whether a later one reuses their memory.
ALIASING_LOOK_BACK = 8


@dataclass(frozen=True)
class Site:
    """A place where the user's code hands a program to the compiler."""

    # As in `cases/a.py:12`.
    where: str
    # What the program is called.
    name: str = ""
    # For torch.compile: the backend that the code names.
    backend: str = ""
    asks_for_cuda_graphs: bool = False
    # For export: the last thing that was done, such as `export` or `load`.
    step: str = ""
    # For torch.compile: the other keywords that a header could hold, as JSON.
    keywords: str = field(default="{}", compare=False)


@dataclass(frozen=True)
class Raised:
    """An exception, and where it came from."""

    type: str
    bases: tuple[str, ...]
    # The first line of its message, and the further ones.
    summary: str
    text: str
    traceback: str
    stage: str
    # The function and the statement that raised it, with no line number.
    origin: str = ""
    # The system's words for a full disk, if the message holds them.
    no_room: str = ""
    # The innermost function and statement of the user's that led there, and whether that is the `raise` or
    # the `assert` itself.
    users_origin: str = ""
    is_programs_own: bool = False
    # In a script: the site that it came from, and the script's own line that it passed last.
    site: Site | None = None
    line: str = ""
    # The script asked for it, as with `pytest.raises`.
    is_expected: bool = False
    # Tells one exception of a run from another, since a site's may also be the one that ends the script.
    number: int = 0
    # For the one that ends a script: the statement that a further run would have to go past.
    statement: Statement | None = None
    # The user's innermost line in `traceback`, as in `mylib/net.py:12`.
    raised_at: str = ""

    @property
    def name(self) -> str:
        return self.type.rpartition(".")[2]


@dataclass(frozen=True)
class Call:
    """One call of a program: what went in, what came out, and what it changed."""

    # Each of these four maps a path, such as `args[0]` or `model.fc.weight`, to its value after the call.
    inputs: dict[str, Node]
    state: dict[str, Node]
    output: dict[str, Node] = field(default_factory=dict)
    gradients: dict[str, Node] | None = None
    # In a script's plain run: its gradients, as a fork of the process found them.
    forked_gradients: dict[str, Node] | None = None
    raised: Raised | None = None
    # The backward pass could not run, since the autograd graph had been freed.
    graph_spent: bool = False
    # Set only if the backward pass changed them.
    inputs_after_backward: dict[str, Node] | None = None
    state_after_backward: dict[str, Node] | None = None
    # The backward pass was of the case's own `loss`, and so added to each `.grad`.
    accumulated: bool = False
    # The device reported an error. Nothing on it can be read after that, and no further call is made.
    device_failed: bool = False
    # Each parameter's requires_grad before the call.
    learnable: dict[str, bool] = field(default_factory=dict)
    # torch's global flags after the call, such as grad mode and autocast.
    switches: dict[str, str] = field(default_factory=dict)
    # Digests of the random generator's state.
    generator_before: str = ""
    generator: str = ""
    # Pairs it with another run's: in a script its program's key and a space, and then its number.
    key: str = ""
    # How many graphs were compiled or exported for it.
    new_graphs: int = 0
    # In a script: the same for calls that may run each other's graphs. Empty if Dynamo does not run it.
    code: str = ""
    # In a script: the site, and the line that made it.
    site: Site | None = None
    caller: str = ""
    # Those that it called with their own backends, as under `torch.compiler.disable`.
    inner_sites: tuple[Site, ...] = ()
    # The inputs and the state before the call. A declared case has the state only for its first.
    before: dict[str, Node] = field(default_factory=dict)
    # It may start from other values than in eager through no fault of the mode's: it follows calls that were
    # not recorded, whose rounding no further run can measure, or threads decide the order of the calls.
    may_start_unlike: bool = False
    in_thread: bool = False
    # With `orders_ties`: an unstable sort has had equal keys, in this call or before it.
    follows_ties: bool = False

    @property
    def circumstances(self) -> str:
        """What its caller chose beside the arguments: grad mode, autocast, and training or evaluation."""
        training = next((node.text for path, node in self.state.items() if path.endswith(".training")), "")
        return f"{self.switches.get('grad mode')} {self.switches.get('autocast')} {training}"

    @property
    def program(self) -> str:
        return self.key.rpartition(" ")[0]
